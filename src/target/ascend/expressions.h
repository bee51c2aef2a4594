#pragma once

#include <string>
#include <vector>

#include "ir/ops.h"
#include "target/ascend/tile_program.h"

namespace axfuse::ascend {

/// The C++ type of a tile's elements.
[[nodiscard]] std::string_view element_type(DType dtype);
/// The C++ type in which the scalar unit holds a value. It only moves 16-bit and 64-bit floats, as integers.
[[nodiscard]] std::string_view scalar_type(DType dtype);

/// Not for 16-bit floats.
[[nodiscard]] std::string literal_text(Literal value, DType dtype);
/// One operation of a legal nest on the scalar unit.
[[nodiscard]] std::string op_text(Op op, const std::vector<std::string>& operands, DType result);
/// An element of a tile, to read or to assign.
[[nodiscard]] std::string element_text(const Operand& tile, const std::string& position);

}  // namespace axfuse::ascend
