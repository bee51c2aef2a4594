#pragma once

#include "target/cpu/loop_plan.h"

namespace axfuse::cpu {

/// Estimated simple instructions for one call of a nest. `varies` is its `dependences`.
[[nodiscard]] double cost_of(const Nest& nest, const LoopPlan& plan, const std::vector<AxisSet>& varies,
                             const Machine& machine);

}  // namespace axfuse::cpu
