#include "ir/dtype.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace axfuse {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct FloatFormat {
  int digits;
  int max_exponent;
};

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return {11, 16};
    case DType::bfloat16:
      return {8, 128};
    case DType::float32:
      return {24, 128};
    default:
      return {53, 1024};
  }
}

double round_to_half(double value, DType dtype) {
  if (!std::isfinite(value) || value == 0) return value;
  const auto [digits, max_exponent] = format_of(dtype);
  const int last_place = std::max(std::ilogb(value), 2 - max_exponent) + 1 - digits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return std::abs(rounded) > largest_finite(dtype) ? std::copysign(infinity, value) : rounded;
}

int64_t truncate(double value) {
  return std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min();
}

}  // namespace

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::uint8 && high == DType::int8) return DType::int16;
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  return high;
}

double as_double(Literal value) {
  return std::visit([](auto number) { return static_cast<double>(number); }, value);
}

Literal convert(Literal value, DType dtype) {
  if (dtype == DType::float64) return as_double(value);
  if (is_float(dtype)) {
    // PyTorch reaches the 16-bit types through float32.
    const double single = std::visit([](auto number) { return static_cast<float>(number); }, value);
    return is_half(dtype) ? round_to_half(single, dtype) : single;
  }
  if (dtype == DType::boolean) return int64_t{as_double(value) != 0};
  const int64_t whole = std::holds_alternative<double>(value) ? truncate(as_double(value)) : std::get<int64_t>(value);
  if (dtype == DType::uint8) return whole & 0xff;
  const int unused_bits = 64 - 8 * byte_size(dtype);
  return (whole << unused_bits) >> unused_bits;
}

Literal highest(DType dtype) {
  if (is_float(dtype)) return infinity;
  if (is_unsigned(dtype)) return convert(int64_t{-1}, dtype);
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * byte_size(dtype));
}

Literal lowest(DType dtype) {
  if (is_float(dtype)) return -infinity;
  return is_unsigned(dtype) ? 0 : -std::get<int64_t>(highest(dtype)) - 1;
}

double largest_finite(DType dtype) {
  if (!is_float(dtype)) return as_double(highest(dtype));
  const auto [digits, max_exponent] = format_of(dtype);
  return std::ldexp(1 - std::ldexp(1.0, -digits), max_exponent);
}

}  // namespace axfuse
