#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ir/dtype.h"

namespace axfuse {

/// Which operand types an elementwise primitive takes. Arithmetic never sees a 16-bit float.
enum class Domain : uint8_t {
  any,      ///< every type: the value is moved or converted, not computed on
  number,   ///< bool, integers, float32, float64
  compare,  ///< as `number`, and the result is bool
  bits,     ///< bool and integers
  real,     ///< float32 and float64
  library,  ///< as `real`, and C's math library has it under the same name
};

// name, operands, domain, cost in simple vector instructions
#define AXFUSE_OPS(ROW)        \
  ROW(cast, 1, any, 1)         \
  ROW(bitcast, 1, any, 0)      \
  ROW(narrow, 1, any, 1)       \
  ROW(select, 3, any, 1)       \
  ROW(neg, 1, number, 1)       \
  ROW(abs, 1, number, 1)       \
  ROW(add, 2, number, 1)       \
  ROW(sub, 2, number, 1)       \
  ROW(mul, 2, number, 1)       \
  ROW(div, 2, number, 6)       \
  ROW(rem, 2, number, 60)      \
  ROW(min, 2, number, 2)       \
  ROW(max, 2, number, 2)       \
  ROW(eq, 2, compare, 1)       \
  ROW(ne, 2, compare, 1)       \
  ROW(lt, 2, compare, 1)       \
  ROW(le, 2, compare, 1)       \
  ROW(bit_not, 1, bits, 1)     \
  ROW(bit_and, 2, bits, 1)     \
  ROW(bit_or, 2, bits, 1)      \
  ROW(bit_xor, 2, bits, 1)     \
  ROW(shift_left, 2, bits, 1)  \
  ROW(shift_right, 2, bits, 1) \
  ROW(fma, 3, real, 1)         \
  ROW(above, 2, real, 1)       \
  ROW(below, 2, real, 1)       \
  ROW(sqrt, 1, real, 8)        \
  ROW(floor, 1, real, 1)       \
  ROW(ceil, 1, real, 1)        \
  ROW(trunc, 1, real, 1)       \
  ROW(round, 1, real, 1)       \
  ROW(copysign, 2, real, 2)    \
  ROW(exp, 1, library, 16)     \
  ROW(log, 1, library, 26)     \
  ROW(tanh, 1, library, 24)    \
  ROW(erf, 1, library, 28)     \
  ROW(erfc, 1, library, 50)    \
  ROW(exp2, 1, library, 30)    \
  ROW(expm1, 1, library, 40)   \
  ROW(log2, 1, library, 40)    \
  ROW(log10, 1, library, 40)   \
  ROW(log1p, 1, library, 40)   \
  ROW(sin, 1, library, 40)     \
  ROW(cos, 1, library, 40)     \
  ROW(tan, 1, library, 50)     \
  ROW(asin, 1, library, 50)    \
  ROW(acos, 1, library, 50)    \
  ROW(atan, 1, library, 50)    \
  ROW(sinh, 1, library, 50)    \
  ROW(cosh, 1, library, 50)    \
  ROW(asinh, 1, library, 60)   \
  ROW(acosh, 1, library, 60)   \
  ROW(atanh, 1, library, 60)   \
  ROW(lgamma, 1, library, 200) \
  ROW(pow, 2, library, 80)     \
  ROW(atan2, 2, library, 60)   \
  ROW(hypot, 2, library, 30)   \
  ROW(nextafter, 2, library, 60)

/// The elementwise primitives.
///
/// Integer `div` and `rem` truncate, never trap, and give an unspecified value for a zero divisor. Shifts need a count
/// within the type's width. `min` and `max` propagate NaN and return the first of equal operands. `above(a, b)` is
/// `b > a ? b : a` and `below(a, b)` is `b < a ? b : a`: they ignore a NaN in `b`. `round` ties to even.
/// `narrow` casts to bfloat16 a float32 whose NaNs have no bits that bfloat16 lacks, which takes fewer instructions.
enum class Op : uint8_t {
#define AXFUSE_ROW(name, arity, domain, cost) name,
  AXFUSE_OPS(AXFUSE_ROW)
#undef AXFUSE_ROW
};

struct OpInfo {
  Op op;
  std::string_view name;
  int arity;
  Domain domain;
  int cost;
};

inline constexpr std::array op_table = {
#define AXFUSE_ROW(name, arity, domain, cost) OpInfo{Op::name, #name, arity, Domain::domain, cost},
    AXFUSE_OPS(AXFUSE_ROW)
#undef AXFUSE_ROW
};

constexpr const OpInfo& info(Op op) { return op_table[static_cast<int>(op)]; }

/// The result type of any primitive but the casts, given its last operand's type.
constexpr DType result_type(Op op, DType operand) {
  return info(op).domain == Domain::compare ? DType::boolean : operand;
}

/// The value that leaves `add`, `mul`, `min`, `max` or `above` unchanged. On bool these are or, and, and, or.
inline Literal identity(Op combiner, DType dtype) {
  if (combiner == Op::min) return highest(dtype);
  if (combiner == Op::max || combiner == Op::above) return lowest(dtype);
  return convert(int64_t{combiner == Op::mul}, dtype);
}

/// As `identity`, for a total that is later combined into other values: adding +0 would change a -0 among them.
inline Literal neutral(Op combiner, DType dtype) {
  return combiner == Op::add && is_float(dtype) ? -0.0 : identity(combiner, dtype);
}

}  // namespace axfuse
