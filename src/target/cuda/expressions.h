#pragma once

#include <string>
#include <vector>

#include "ir/failure.h"
#include "ir/ops.h"

namespace axfuse::cuda {

// The IR's types and primitives in the words of `prelude.cuh`.

[[nodiscard]] std::string_view type_name(DType dtype);
/// Any nonzero byte is a true bool.
[[nodiscard]] inline std::string_view memory_type_name(DType dtype) {
  return type_name(dtype == DType::boolean ? DType::uint8 : dtype);
}

[[nodiscard]] std::string literal_text(Literal value, DType dtype);
[[nodiscard]] std::string cast_text(const std::string& value, DType from, DType to);
/// `dtype` is that of the last operand.
[[nodiscard]] std::string op_text(Op op, const std::vector<std::string>& operands, DType dtype, DType result);
[[nodiscard]] std::string combiner_text(Op op);

/// A string literal for `printf` that takes the value and the bound.
[[nodiscard]] std::string format_text(const Failure& failure);

}  // namespace axfuse::cuda
