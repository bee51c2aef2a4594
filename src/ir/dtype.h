#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <variant>

namespace axfuse {

enum class DType : uint8_t { boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64 };

/// Ordered as in type promotion.
enum class Category : uint8_t { boolean, integer, floating };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  int bytes;
  Category category;
};

inline constexpr std::array dtype_table = {
    DTypeInfo{DType::boolean, "bool", 1, Category::boolean},
    DTypeInfo{DType::uint8, "uint8", 1, Category::integer},
    DTypeInfo{DType::int8, "int8", 1, Category::integer},
    DTypeInfo{DType::int16, "int16", 2, Category::integer},
    DTypeInfo{DType::int32, "int32", 4, Category::integer},
    DTypeInfo{DType::int64, "int64", 8, Category::integer},
    DTypeInfo{DType::float16, "float16", 2, Category::floating},
    DTypeInfo{DType::bfloat16, "bfloat16", 2, Category::floating},
    DTypeInfo{DType::float32, "float32", 4, Category::floating},
    DTypeInfo{DType::float64, "float64", 8, Category::floating},
};

constexpr const DTypeInfo& info(DType dtype) { return dtype_table[static_cast<int>(dtype)]; }
constexpr int byte_size(DType dtype) { return info(dtype).bytes; }
constexpr bool is_float(DType dtype) { return info(dtype).category == Category::floating; }
constexpr bool is_half(DType dtype) { return is_float(dtype) && byte_size(dtype) == 2; }
constexpr bool is_unsigned(DType dtype) { return dtype == DType::boolean || dtype == DType::uint8; }

/// The type that arithmetic on `dtype` is done in: 16-bit floats are only stored.
constexpr DType arithmetic_type(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

/// The smallest type that holds both, by PyTorch's rules.
[[nodiscard]] DType promote(DType a, DType b);

/// One number: a `double` for float types, an `int64_t` for the others.
using Literal = std::variant<int64_t, double>;

/// `value` converted as a cast to `dtype` converts it: floats round to nearest even and integers wrap.
[[nodiscard]] Literal convert(Literal value, DType dtype);
[[nodiscard]] double as_double(Literal value);

/// The extreme values of a type; infinite for floats.
[[nodiscard]] Literal lowest(DType dtype);
[[nodiscard]] Literal highest(DType dtype);
[[nodiscard]] double largest_finite(DType dtype);

}  // namespace axfuse
