#pragma once

#include "target/cpu/loop_plan.h"

namespace axfuse::cpu {

/// The plan of a product whose totals fill the vector registers: several rows by several vectors of columns. Empty if
/// the nest is no product, or its columns are not contiguous.
[[nodiscard]] std::optional<LoopPlan> plan_product(const Nest& nest, const Machine& machine);

}  // namespace axfuse::cpu
