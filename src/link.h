#pragma once

#include "kernel/schedule.h"
#include "runtime/program.h"

namespace axfuse {

/// Puts the steps that receive, allocate and release memory around the scheduled kernels and host calls. The program's
/// functions are left to the target.
[[nodiscard]] Program link(const Schedule& schedule, const Graph& graph, const Loops& loops);

}  // namespace axfuse
