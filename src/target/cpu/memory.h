#pragma once

#include "ir/ops.h"
#include "target/cpu/code_builder.h"
#include "target/cpu/loop_plan.h"

namespace axfuse::cpu {

/// The elements of one access for all lanes: lane k is at `first + k * stride + extra[k]`.
struct Address {
  DType dtype = DType::float32;
  Pattern pattern = Pattern::uniform;
  Value* first = nullptr;
  Value* stride = nullptr;
  Value* extra = nullptr;
  int table = 0;  ///< if not 0, `extra` picks among this many elements, which all exist
};

/// Masked lanes need a uniform or contiguous address. A uniform load gives a scalar.
[[nodiscard]] Value* emit_load(CodeBuilder& code, const Address& address, const Lanes& lanes);

/// Writes the lanes in order, each combined with what memory holds if there is a combiner.
void emit_store(CodeBuilder& code, const Address& address, const Lanes& lanes, Value* value,
                std::optional<Op> combiner);

/// Moves `columns` consecutive elements of each lane to or from one vector for each column.
[[nodiscard]] std::vector<Value*> load_block(CodeBuilder& code, const Address& address, const Lanes& lanes,
                                             const Lanes& columns);
/// Whole cache lines bypass the cache if there is a condition that it `streams`, and it holds.
void store_block(CodeBuilder& code, const Address& address, const Lanes& lanes, const Lanes& columns,
                 std::vector<Value*> vectors, Value* streams);

}  // namespace axfuse::cpu
