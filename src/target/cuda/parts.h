#pragma once

#include "kernel/part.h"

namespace axfuse::cuda {

inline constexpr Costs costs{.accelerator = true,
                             .failure_is_fatal = true,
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

/// The parts that run one nest. Scatters that are `ordered` use no atomics.
[[nodiscard]] PartSequence parts_for(const Member& member, bool ordered, Loops& loops);

}  // namespace axfuse::cuda
