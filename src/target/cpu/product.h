#pragma once

#include "target/cpu/body.h"

namespace axfuse::cpu {

/// Emits a plan from `plan_product`.
void emit_product(CodeBuilder& code, const Nest& nest, const LoopPlan& plan);

}  // namespace axfuse::cpu
