#pragma once

#include "target/cpu/body.h"

namespace axfuse::cpu {

/// Requests the rows that indexed accesses will touch a few iterations of loop `depth - 1` from now. The hardware
/// cannot foresee them, since their addresses come from data.
void emit_prefetches(CodeBuilder& code, const Nest& nest, const LoopPlan& plan, const Body& body, int depth);

}  // namespace axfuse::cpu
