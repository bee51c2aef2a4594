#pragma once

#include <map>

#include "fuse/group.h"
#include "ir/launch.h"

namespace axfuse::cuda {

inline constexpr Costs costs{.thread_blocks = true,
                             .storing = 64,
                             .extra_kernel = 5e7,
                             .float64 = 4,
                             .small_work = 16 * 1024,
                             .scattering = 4,
                             .few_tiles = 64,
                             .large_tile = 256 * 1024,
                             .many_tiles = 256,
                             .run_elements = 16,
                             .member_limit = 32};

/// Work that needs no barrier between blocks: independent rows, in each of which a team of threads runs the nests in
/// order. A kernel runs one part, or several side by side.
struct Part {
  /// What the first axis means.
  enum class Lead : uint8_t {
    rows,    ///< nothing special
    chunks,  ///< the reduced or scattered axes of one nest are dealt out along it, to partial results
    owners,  ///< the one nest's destinations are dealt out along it, and each owner meets its sources in order
  };

  /// Each starts with the same `row_axes` axes, and has its others in memory order. An access has the element's offset
  /// in its buffer, and for `scratch` then also its offset among the elements of one row.
  std::vector<Nest> nests;
  int row_axes = 0;
  Lead lead = Lead::rows;
  /// Buffers that no other part touches, with the elements that each row has of them.
  std::map<BufferId, Size> scratch;
  std::vector<EmptyAxisGuard> guards;
};

/// The parts that run a group. Those of one inner list are independent, and need the lists before to have finished.
/// `scratch` lists the buffers that no other group touches. Scatters that are `ordered` use no atomics.
[[nodiscard]] std::vector<std::vector<Part>> parts_of(const Group& group, const std::vector<BufferId>& scratch,
                                                      bool ordered, Loops& loops);

/// One part that runs both in order in a single block, if that is faster than a launch for the second.
[[nodiscard]] std::optional<Part> chained(const Part& first, const Part& second);

}  // namespace axfuse::cuda
