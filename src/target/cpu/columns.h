#pragma once

#include "target/cpu/loop_plan.h"

namespace axfuse::cpu {

/// The strided accesses of a plan that are cheaper to move together than lane by lane.
[[nodiscard]] std::vector<Columns> find_columns(const Nest& nest, const LoopPlan& plan);

}  // namespace axfuse::cpu
