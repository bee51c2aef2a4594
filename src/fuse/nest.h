#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "fuse/index.h"
#include "ir/ops.h"

namespace axfuse {

using AxisId = int;
using BufferId = int;

enum class Role : uint8_t {
  parallel,   ///< iterations touch different results
  reduced,    ///< iterations combine into one result, in any fixed order
  scattered,  ///< iterations may hit the same result, so they keep their order
  scanned,    ///< each iteration continues the one before
  ragged,     ///< as `reduced`, in order, and as often as a `limit` says: the extent is only the average
  routed,     ///< not a loop: the destination rows of a scatter, which tiles own ranges of
};

/// One loop. Axes of size 1 do not exist, so a no-op reshape leaves no trace. Nests of one kernel that share a loop
/// give it the same id.
struct Axis {
  AxisId id = 0;
  Size extent;
  Role role = Role::parallel;
};

/// How a store treats the values of successive iterations.
enum class Write : uint8_t {
  assign,      ///< each is written
  stream,      ///< as `assign`, and past the cache if the nest `streams`
  combine,     ///< each is combined with what memory holds
  reduce,      ///< they are combined over the reduced axes, and the total is written
  accumulate,  ///< as `reduce`, and the total is combined with what memory holds
  scan,        ///< the running total is written
  contract,    ///< as `reduce`, of a product that need not be rounded, and the only store of its nest
};

/// One scalar operation of a loop body.
struct Instr {
  enum class Kind : uint8_t {
    axis,      ///< the position along the axis with this instruction's own number
    digit,     ///< `indices[0] / indices[1]`, modulo `indices[2]` if it `wraps` and otherwise known to be below it
    bound,     ///< `operands[0]`, plus `indices[0]` if it `wraps` and is negative, forced below `indices[0]`
    literal,   ///< `literal`
    index,     ///< `indices[0]` as an int64 or int32
    load,      ///< `buffer[indices]`
    prefetch,  ///< a hint that `buffer[indices]`, which need not exist, will be used soon
    apply,     ///< `op(operands)`
    store,     ///< `operands[0]` to `buffer[indices]`, as `write` and `op` say
    limit,     ///< the ragged axis runs `operands[0]` times
    check,     ///< where `operands[0]` holds, reports failure number `indices[0]` with the value `operands[1]`
  };

  Kind kind = Kind::axis;
  DType dtype = DType::int64;
  std::vector<Ref> operands;
  std::vector<Index> indices;
  BufferId buffer = -1;
  Op op = Op::cast;
  Write write = Write::assign;
  Literal literal;
  bool wraps = false;
  bool cached = false;  ///< the buffer holds one tile, whatever its indices' ranges suggest

  [[nodiscard]] bool is_store() const { return kind == Kind::store; }
  [[nodiscard]] bool touches_memory() const { return kind == Kind::load || kind == Kind::prefetch || is_store(); }
  [[nodiscard]] bool has_effect() const {
    return is_store() || kind == Kind::check || kind == Kind::limit || kind == Kind::prefetch;
  }
  [[nodiscard]] bool assigns() const { return is_store() && (write == Write::assign || write == Write::stream); }
  [[nodiscard]] bool reduces() const {
    return is_store() && (write == Write::reduce || write == Write::accumulate || write == Write::contract);
  }

  /// Every instruction that this one reads, directly or through an index.
  [[nodiscard]] std::vector<Ref> inputs() const;
};

/// How a scatter's sources are sorted to the tiles that own their destinations.
struct Routing {
  int dimension = 0;  ///< of the destination; its index is a bounded load that varies along one axis only
  AxisId source = 0;  ///< that axis
};

/// Loops around straight-line code. The first instructions are the axes.
struct Nest {
  std::vector<Axis> axes;
  std::vector<Instr> code;
  std::vector<int> origins;  ///< the user's operators that it computes
  std::optional<Routing> routing;
  Size streams;  ///< 1 if its `stream` stores should bypass the cache, and otherwise 0

  /// The axis's position, which is also its instruction, or -1.
  [[nodiscard]] int find(AxisId id) const;
  [[nodiscard]] bool has(Role role) const;
  [[nodiscard]] bool is_product() const { return !code.empty() && code.back().write == Write::contract; }
  /// Of a product: the factor that is broadcast row by row, and the one that is read in panels.
  [[nodiscard]] const std::vector<Ref>& factors() const { return code[code.back().operands[0]].operands; }
  /// Of a product, the load that the second factor is or converts, if there is one.
  [[nodiscard]] const Instr* panel_load() const;
  /// The number of values that an axis, digit or bound takes.
  [[nodiscard]] const Size& extent_of(Ref ref) const;
  /// Estimated iterations.
  [[nodiscard]] double work() const;
  /// Estimated simple vector instructions for one iteration.
  [[nodiscard]] double cost() const;
};

/// The CPU unrolls a static vector loop up to this long if that makes its digits constants. A load at such digits that
/// stays within the span then reads it whole, and shuffles.
inline constexpr int64_t longest_unrolled_loop = 127;
inline constexpr int64_t shuffled_span_limit = 64;

/// PyTorch allows 64 dimensions, but no tensor that fits in memory has that many of size 2 or more.
using AxisSet = std::bitset<64>;

/// For each instruction, the positions of the axes that its value varies along.
[[nodiscard]] std::vector<AxisSet> dependences(const Nest& nest);

/// The axes that an access's address varies along, given its nest's `dependences`.
[[nodiscard]] AxisSet moving_axes(const Instr& access, const std::vector<AxisSet>& varies);

/// For each instruction, whether it is one of `roots` or one of them reads it, directly or not.
[[nodiscard]] std::vector<bool> needed_for(const Nest& nest, const std::vector<Ref>& roots);

/// The product of the extents of some axes.
[[nodiscard]] Size volume(const Nest& nest, AxisSet axes);
[[nodiscard]] double estimated_volume(const Nest& nest, AxisSet axes);

[[nodiscard]] double cost(const Instr& instr);

/// Equal instructions have equal texts, and no others do.
[[nodiscard]] std::string text(const Instr& instr);
[[nodiscard]] std::string text(const Nest& nest);

}  // namespace axfuse
