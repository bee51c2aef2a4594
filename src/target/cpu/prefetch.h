#pragma once

#include "target/cpu/body.h"

namespace axfuse::cpu {

/// Requests `bytes` bytes, starting `skipped` after the address. They need not be readable.
void emit_prefetch(CodeBuilder& code, Value* address, int64_t bytes, int64_t skipped = 0);

/// Emits a prefetch instruction of the nest, for as many elements as there are lanes.
void emit_planned_prefetch(CodeBuilder& code, const Nest& nest, const LoopPlan& plan, Body body, Ref prefetch);

/// Requests the rows that indexed accesses will touch a few iterations of loop `depth - 1` from now. The hardware
/// cannot foresee them, since their addresses come from data.
void prefetch_indexed_rows(CodeBuilder& code, const Nest& nest, const LoopPlan& plan, const Body& body, int depth);

/// Whether an access takes a short piece from each of many distant rows, and comes back for the next pieces later.
/// That is more streams than the hardware follows.
[[nodiscard]] bool walks_across_rows(const Nest& nest, const LoopPlan& plan, Ref access);

/// Requests what follows in the row or rows that such an access touches.
void prefetch_rest_of_rows(CodeBuilder& code, const Address& address, const Lanes& lanes);

}  // namespace axfuse::cpu
