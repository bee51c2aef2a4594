#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ir/size.h"
#include "ir/support.h"

namespace axfuse {

// What the compiler tells the runtime about a kernel. The runtime walks the tiles; generated code runs one nest on one.

inline constexpr int64_t cache_line = 64;
/// A kernel that moves more bytes than this pushes its own first results out of the last-level cache.
inline constexpr int64_t last_cache_bytes = int64_t{32} << 20;

/// Where generated code leaves the lowest-numbered check that failed.
struct Report {
  static constexpr int64_t none = std::numeric_limits<int64_t>::max();
  int64_t failure = none;
  int64_t value = 0;
};

using NestFunction = void (*)(const int64_t* arguments, Report* report);

/// This many rows may share vectors, if each is shorter than the limit.
inline constexpr int64_t rows_in_bundle = 8;
inline constexpr int64_t bundled_row_limit = 16;

/// The numbers of the values that change from tile to tile.
namespace tile_variable {
inline constexpr int copy = 0;     ///< which private copy partial results go to
inline constexpr int scratch = 1;  ///< the address of the thread's scratch memory
constexpr int origin(int axis) { return 2 + 3 * axis; }
constexpr int extent(int axis) { return origin(axis) + 1; }
/// How many whole bundles the extent holds.
constexpr int bundles(int axis) { return origin(axis) + 2; }
/// The range of a route's sorted positions that belongs to the tile.
constexpr int route_start(int route) { return origin(1 + route); }
constexpr int route_count(int route) { return extent(1 + route); }
}  // namespace tile_variable

/// Sizes in a form that is quick to evaluate, since most are constants.
struct SizeList {
  std::vector<int64_t> constants;                 ///< for all; 0 for those that are symbolic
  std::vector<std::pair<size_t, Size>> symbolic;  ///< each with its position

  void add(const Size& size) {
    if (!size.is_static()) symbolic.emplace_back(constants.size(), size);
    constants.push_back(size.is_static() ? size.constant() : 0);
  }
};

/// The arguments of all of a sweep's calls. Each is `base + sum(step * variable)`, plus the address of its buffer.
struct NestArguments {
  /// The arguments that one tile variable moves.
  struct Steps {
    std::vector<int> arguments;
    SizeList steps;
  };

  std::vector<int> buffers;  ///< -1 for none
  SizeList bases;
  std::vector<Steps> by_variable;
};

/// Indices into an empty axis are all bad, and have no element to be forced to.
struct EmptyAxisGuard {
  Size axis_size;
  Size index_count;
};

struct NestCall {
  int function = 0;
  int first_argument = 0;
  std::vector<EmptyAxisGuard> guards;  ///< a call that one applies to is skipped
};

struct TiledAxis {
  Size extent;
  Size tile;
  bool reduced = false;  ///< some nest combines along it, so its tiles are dealt out by copy
};

/// Sorts the positions of an index vector by the tile that owns their destination, keeping their order.
///
/// A sweep with routes has one axis. Its `tile` is an upper limit, a power of two or the whole extent: the router cuts
/// it by the indices and the threads, which changes no result, since each row still meets its sources in order.
struct Route {
  int indices = 0;
  DType dtype = DType::int64;
  Size offset, stride, count;  ///< in elements
  bool wraps = false;
  int positions = 0;  ///< the int32 buffer for the result

  bool operator==(const Route&) const = default;
};

/// One pass over tiles. Its order of combining does not depend on the number of threads, so neither do the results.
struct Sweep {
  std::vector<TiledAxis> axes;  ///< outermost first
  Size copies = 1;
  std::vector<Route> routes;
  std::vector<NestCall> calls;
  NestArguments arguments;
  Size scratch_bytes;  ///< for each thread
  Size cost;           ///< in simple vector instructions for each lane
};

struct Kernel {
  enum Phase : uint8_t { clear_copies, main, merge_copies, phase_count };

  std::string name;
  /// The sweeps of one phase are independent, and run side by side.
  std::array<std::vector<Sweep>, phase_count> phases;
};

/// A number that an accelerator's launch passes: `value`, plus the address of `buffer` if there is one.
struct LaunchArgument {
  int buffer = -1;
  Size value;

  [[nodiscard]] int64_t evaluate(std::span<const int64_t> symbols, std::span<void* const> addresses) const {
    return wrapping_add(value.evaluate(symbols), buffer < 0 ? 0 : reinterpret_cast<int64_t>(addresses[buffer]));
  }
  bool operator==(const LaunchArgument&) const = default;
};

/// A kernel on an accelerator, which walks its own tiles.
class DeviceKernel {
 public:
  DeviceKernel(std::string name, std::vector<EmptyAxisGuard> guards)
      : name(std::move(name)), guards(std::move(guards)) {}
  DeviceKernel(const DeviceKernel&) = delete;
  DeviceKernel& operator=(const DeviceKernel&) = delete;
  virtual ~DeviceKernel() = default;

  /// Puts it in the device's `stream`, and does not wait for it. `addresses` are by buffer. Only a kernel that has run
  /// by then, as in a simulator, can report a failure.
  [[nodiscard]] virtual Report launch(std::span<const int64_t> symbols, std::span<void* const> addresses,
                                      void* stream) const = 0;

  const std::string name;
  const std::vector<EmptyAxisGuard> guards;  ///< a launch that one applies to is an error
};

}  // namespace axfuse
