#pragma once

#include "ir/ops.h"
#include "target/cpu/code_builder.h"

namespace axfuse::cpu {

/// Three parts of pi reduce an angle up to this.
inline constexpr double modest_angle = 0x1p17;

/// `sin` or `cos` of a modest float32 angle. Needs fused multiply-adds.
[[nodiscard]] Value* emit_modest_sine(CodeBuilder& code, Op op, Value* x);

}  // namespace axfuse::cpu
