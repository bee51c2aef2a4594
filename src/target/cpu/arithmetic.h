#pragma once

#include "ir/ops.h"
#include "target/cpu/code_builder.h"

namespace axfuse::cpu {

[[nodiscard]] Value* emit_cast(CodeBuilder& code, Value* value, DType from, DType to);

/// An elementwise primitive on operands with equal numbers of lanes. `dtype` is the last operand's.
[[nodiscard]] Value* emit_op(CodeBuilder& code, Op op, const std::vector<Value*>& operands, DType dtype, DType result);

/// A `cast` or `narrow` from or to bfloat16, whose other side has its lanes in the order of `LoopPlan::in_pairs`.
[[nodiscard]] Value* emit_paired_cast(CodeBuilder& code, Op op, Value* value, DType from, DType to);

/// A combiner, which unlike other arithmetic also takes 16-bit floats.
[[nodiscard]] Value* emit_combine(CodeBuilder& code, Op combiner, Value* total, Value* value, DType dtype);

/// `a - b` in floats, to the bit. It spares the adders, which on AMD's cores also do the conversions.
[[nodiscard]] Value* emit_difference_on_multipliers(CodeBuilder& code, Value* a, Value* b);

}  // namespace axfuse::cpu
