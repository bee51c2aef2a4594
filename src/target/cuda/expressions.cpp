#include "target/cuda/expressions.h"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "ir/support.h"

namespace axfuse::cuda {

std::string_view type_name(DType dtype) {
  constexpr std::array names = {"bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"};
  static_assert(names.size() == dtype_table.size());
  return names[static_cast<int>(dtype)];
}

std::string literal_text(Literal value, DType dtype) {
  if (is_half(dtype)) return cast_text(literal_text(value, DType::float32), DType::float32, dtype);
  if (!is_float(dtype)) {
    const int64_t number = std::get<int64_t>(value);
    // The lowest int64 is not the negation of a literal.
    return fmt::format("{}({}{})", type_name(dtype), number, number == INT64_MIN ? "ULL" : "LL");
  }
  const double number = as_double(value);
  if (std::isfinite(number)) return fmt::format("{}({:#})", type_name(dtype), number);
  return fmt::format("{}(__uint_as_float({:#x}U))", type_name(dtype),
                     std::bit_cast<uint32_t>(static_cast<float>(number)));
}

std::string cast_text(const std::string& value, DType from, DType to) {
  return from == to ? value : fmt::format("cast<{}>({})", type_name(to), value);
}

std::string op_text(Op op, const std::vector<std::string>& operands, DType dtype, DType result) {
  const auto call = [&](const std::string& name) { return fmt::format("{}({})", name, fmt::join(operands, ", ")); };
  const auto infix = [&](const char* symbol) { return fmt::format("{} {} {}", operands[0], symbol, operands[1]); };
  const auto library = [&](std::string_view name) {
    return call(fmt::format("{}{}", name, dtype == DType::float32 ? "f" : ""));
  };
  switch (op) {
      // clang-format off
    case Op::cast: return cast_text(operands[0], dtype, result);
    case Op::bitcast: return call(fmt::format("bitcast<{}>", type_name(result)));
    case Op::select: return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    case Op::eq: return infix("==");
    case Op::ne: return infix("!=");
    case Op::lt: return infix("<");
    case Op::le: return infix("<=");
    case Op::round: return library("rint");
    case Op::above: case Op::below: break;
    // clang-format on
    default:
      if (info(op).domain == Domain::real || info(op).domain == Domain::library) return library(info(op).name);
  }
  return call(fmt::format("op_{}", info(op).name));
}

std::string combiner_text(Op op) { return fmt::format("by_{}()", info(op).name); }

std::string format_text(const Failure& failure) {
  // The message holds a file's name, which must stay text.
  std::string text;
  for (const unsigned char letter : "axfuse: " + failure.message + "\n") {
    const bool plain = letter >= ' ' && letter <= '~' && !contains(std::string_view("\"\\?"), letter);
    text +=
        letter == '%' ? "%%" : (plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\{:03o}", letter));
  }
  for (const std::string_view field : {"{value}", "{bound}"}) {
    if (const size_t start = text.find(field); start != std::string::npos) text.replace(start, field.size(), "%lld");
  }
  return '"' + text + '"';
}

}  // namespace axfuse::cuda
