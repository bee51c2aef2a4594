#pragma once

#include "ir/ops.h"
#include "target/cpu/code_builder.h"

namespace axfuse::cpu {

/// Logic on bools. Without mask registers, LLVM would pack the results of comparisons into bytes to combine them, and
/// unpack them for a select. This keeps them as wide as what was compared.
[[nodiscard]] Value* emit_logic(CodeBuilder& code, Op op, const std::vector<Value*>& operands);

}  // namespace axfuse::cpu
