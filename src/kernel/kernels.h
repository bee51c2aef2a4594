#pragma once

#include "kernel/schedule.h"

namespace axfuse {

/// Tiles each group. Neighbouring groups that do not depend on each other become one kernel, so that small ones can
/// fill the threads together.
[[nodiscard]] Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops);

}  // namespace axfuse
