#pragma once

#include <string>
#include <vector>

#include "fuse/nest.h"
#include "target/cpu/machine.h"

namespace axfuse::cpu {

struct Loop {
  enum class Kind : uint8_t {
    scalar,
    vector,        ///< steps by a vector of lanes
    blocks,        ///< steps by as many positions as there are lanes
    within_block,  ///< the innermost loop, over one such block
    batches,       ///< the loop around totals across lanes, which finishes `batch` of them at once
    rows,          ///< steps by the rows of a product's block; neighbouring loops of this kind count as one
  };
  int axis = 0;
  Kind kind = Kind::scalar;
};

/// How a load or store moves from one lane to the next.
enum class Pattern : uint8_t {
  uniform,
  contiguous,
  reversed,
  transposed,  ///< contiguous along the blocked axis: a square block is moved at once and transposed in registers
  strided,
  indexed,
};

/// Strided loads, or stores, of neighbouring elements. They move as one block, which is transposed in registers.
struct Columns {
  std::vector<Ref> accesses;  ///< in the order of their addresses
  int width = 0;              ///< from the first to the last
};

/// How a function's axes map to loops and lanes.
struct LoopPlan {
  std::vector<Loop> loops;  ///< outermost first
  int vector_axis = -1;
  int blocked_axis = -1;
  int lanes = 1;                  ///< several hardware vectors where that hides latency
  int tail_lanes = 1;             ///< for what a run-time extent leaves over: a masked vector, or 1
  std::vector<Pattern> patterns;  ///< for each instruction that touches memory
  std::vector<Columns> columns;
  /// Whole vectors hold their even elements first and then their odd ones, except in bfloat16. A 32-bit word has one of
  /// each, so conversions move nothing between lanes.
  bool in_pairs = false;
  int batch = 1;
  /// A product keeps a block of `rows` by `vectors` totals in registers. Other nests have no rows.
  int rows = 0;
  int vectors = 1;

  /// How many loops are open where a value that varies along `axes` is computed.
  [[nodiscard]] int depth_of(AxisSet axes) const;
  /// Whether an instruction is a store that may bypass the cache: one that writes whole vectors one after another,
  /// or whole cache lines.
  [[nodiscard]] bool streams(const Nest& nest, Ref ref) const;
  /// The streaming store to whose cache lines the vector loop keeps, with masked vectors at both ends, or -1.
  [[nodiscard]] Ref aligning_store(const Nest& nest) const;
  [[nodiscard]] std::string text() const;
};

/// Tries each axis as the vector axis and takes the cheapest plan.
[[nodiscard]] LoopPlan plan_loops(const Nest& nest, const Machine& machine);

/// Whether a running total is carried along the axis.
[[nodiscard]] inline bool carries_total(const Axis& axis) {
  return axis.role == Role::reduced || axis.role == Role::scanned || axis.role == Role::ragged;
}

/// A stride this short is read as whole vectors and shuffled.
inline constexpr int64_t shuffled_stride_limit = 4;
[[nodiscard]] inline bool loads_by_shuffle(const Instr& access, const Size& stride) {
  const int64_t distance = stride.is_static() ? std::abs(stride.constant()) : 0;
  return !access.is_store() && distance >= 2 && distance <= shuffled_stride_limit;
}

}  // namespace axfuse::cpu
