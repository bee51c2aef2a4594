#include "target/ascend/expressions.h"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>

namespace axfuse::ascend {

std::string_view element_type(DType dtype) {
  constexpr std::array names = {"uint8_t", "uint8_t", "int8_t", "int16_t", "int32_t",
                                "int64_t", "half",    "bf16",   "float",   "int64_t"};
  static_assert(names.size() == dtype_table.size());
  return names[static_cast<int>(dtype)];
}

std::string_view scalar_type(DType dtype) { return element_type(is_half(dtype) ? DType::int16 : dtype); }

std::string literal_text(Literal value, DType dtype) {
  if (dtype == DType::float64) return literal_text(std::bit_cast<int64_t>(as_double(value)), DType::int64);
  if (is_float(dtype)) {
    const auto number = static_cast<float>(as_double(value));
    if (std::isfinite(number)) return fmt::format("{:#}f", number);
    return fmt::format("float_with_bits({:#x}U)", std::bit_cast<uint32_t>(number));
  }
  const int64_t number = std::get<int64_t>(value);
  // The lowest int64 is not the negation of a literal.
  return fmt::format("{}({}{})", element_type(dtype), number, number == INT64_MIN ? "ULL" : "");
}

std::string op_text(Op op, const std::vector<std::string>& operands, DType result) {
  const auto infix = [&](const char* symbol) {
    return fmt::format("{}({} {} {})", scalar_type(result), operands[0], symbol, operands[1]);
  };
  switch (op) {
      // clang-format off
    case Op::cast: case Op::bitcast: return fmt::format("{}({})", scalar_type(result), operands[0]);
    case Op::select: return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    case Op::eq: return infix("==");
    case Op::lt: return infix("<");
    case Op::le: return infix("<=");
    case Op::bit_and: return infix("&");
    case Op::bit_or: return infix("|");
    case Op::shift_right: return infix(">>");
    // clang-format on
    default:
      return fmt::format("op_{}<{}>({})", info(op).name, scalar_type(result), fmt::join(operands, ", "));
  }
}

std::string element_text(const Operand& tile, const std::string& position) {
  return fmt::format("elements<{}>(t{})[{}]", scalar_type(tile.dtype), tile.tile, position);
}

}  // namespace axfuse::ascend
