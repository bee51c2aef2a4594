#pragma once

#include "target/cpu/body.h"

namespace axfuse::cpu {

/// The strided accesses of a plan that are cheaper to move together than lane by lane.
[[nodiscard]] std::vector<Columns> find_columns(const Nest& nest, const LoopPlan& plan);

/// Emits one of their accesses. The first load reads for all, and the last store writes for all.
void emit_columns(CodeBuilder& code, const Nest& nest, Body& body, const Columns& columns, Ref ref);

}  // namespace axfuse::cpu
