#pragma once

#include "kernel/part.h"

namespace axfuse::ascend {

/// The vector cores of the largest chip. A constant keeps the order of a sum the same on all of them.
inline constexpr int wanted_tasks = 48;

inline constexpr Costs costs{.accelerator = true,
                             .storing = 16,
                             .extra_kernel = 1e6,
                             .has_float64 = false,
                             .small_work = 16 * 1024,
                             .few_tiles = wanted_tasks / 2.0,
                             .many_tiles = wanted_tasks,
                             .member_limit = 32};

/// The parts that run one nest. A scatter that is `ordered` meets its sources in order, on one core for each column.
[[nodiscard]] PartSequence parts_for(const Member& member, bool ordered, Loops& loops);

}  // namespace axfuse::ascend
