#pragma once

#include "kernel/schedule.h"
#include "target/cuda/gpu.h"
#include "target/cuda/part.h"

namespace axfuse::cuda {

/// Makes and compiles the kernels of a partition. A launch costs microseconds, so parts that do not depend on each
/// other share one.
[[nodiscard]] Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops, const Gpu& gpu);

}  // namespace axfuse::cuda
