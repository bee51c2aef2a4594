#pragma once

#include "kernel/schedule.h"
#include "target/ascend/npu.h"
#include "target/ascend/parts.h"

namespace axfuse::ascend {

/// Makes the kernels of a partition, and compiles them as one library.
[[nodiscard]] Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops, const Npu& npu);

}  // namespace axfuse::ascend
