#pragma once

#include "kernel/schedule.h"
#include "target/cuda/gpu.h"
#include "target/cuda/parts.h"

namespace axfuse::cuda {

/// Makes and compiles the kernels of a partition.
[[nodiscard]] Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops, const Gpu& gpu);

}  // namespace axfuse::cuda
