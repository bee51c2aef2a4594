#include "kernel/math.h"

#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "fuse/nest_builder.h"
#include "ir/support.h"

namespace axfuse {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int mantissa_bits = 23;
constexpr int exponent_bias = 127;

// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
constexpr double ln2_high = 0.693359375;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;

// Minimax fits with float32 coefficients, highest power first.
/// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
constexpr std::array expm1_fit = {0.0013818939, 0.008368704, 0.04166829, 0.16666521, 0.49999994};
/// (log(1 + f) - f) / f^2 for 1 + f in [sqrt(1/2), sqrt(2)].
constexpr std::array log_fit = {-0.07622862, 0.12908499, -0.13244689, 0.14181219, -0.16608763,
                                0.20002,     -0.250016,  0.33333325,  -0.49999988};
/// atanh(s) / s in s^2. With `s = f / (2 + f)`, log(1 + f) is 2 atanh(s).
constexpr std::array atanh_series = {1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0};
/// Up to this power, the terms that the series lacks change no float32.
constexpr double modest_power = 32;
constexpr double erf_border = 0.875;
/// erf(x) / x - 1 in x^2, up to the border.
constexpr std::array erf_near_fit = {-0.00060342613, 0.0050014723, -0.026772091, 0.11281961, -0.37612507, 0.12837915};
/// The fourth root of erfc(x) in x - border, up to x = 4.
constexpr std::array erf_far_fit = {-3.2147367e-05, 0.00010805701, 0.0010881209, -0.0061068605, -0.0003519249,
                                    0.051964648,    -0.015025165,  -0.41415462,  0.6816724};

/// A value, or a number that takes the type of the values beside it.
struct Term {
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Ref ref) : ref(ref) {}
  Term(double number) : number(number) {}
  // NOLINTEND(google-explicit-constructor)
  Ref ref = -1;
  double number = 0;
};

class Expander {
 public:
  explicit Expander(NestBuilder& builder) : builder_(builder) {}

  /// `low` is a part of the argument that is too small for `x` to hold.
  Ref exp(Ref x, std::optional<Ref> low = std::nullopt) {
    // At the lower clamp both halves of the scale are exactly zero, which avoids a slow underflow.
    auto [exponent, rest] = reduce(clamp(x, -176, 89), 2 * exponent_bias);
    if (low) rest = op(Op::add, {rest, *low});
    // Scaling in two halves reaches subnormal and infinite results.
    const Ref half = op(Op::shift_right, {exponent, 1.0});
    const Ref scaled = op(Op::fma, {small_expm1(rest), with_exponent(half), with_exponent(half)});
    return op(Op::mul, {scaled, with_exponent(op(Op::sub, {exponent, half}))});
  }

  /// The same bits as `exp`, for an `x` that is never positive. Nothing overflows, so the second scale is a constant.
  Ref decay(Ref x) {
    constexpr int lift = 64;
    const auto [exponent, rest] =
        reduce(op(Op::above, {x, -(exponent_bias + lift) * std::numbers::ln2}), exponent_bias + lift);
    const Ref scale = with_exponent(exponent);
    return op(Op::mul, {op(Op::fma, {small_expm1(rest), scale, scale}), std::ldexp(1.0, -lift)});
  }

  /// The same bits as `1 + exp(x)`. The sum hides subnormal results, so one scale serves.
  Ref one_plus_exp(Ref x) {
    const auto [exponent, rest] = reduce(clamp(x, -80, 89), exponent_bias - 1);
    return op(Op::fma, {op(Op::fma, {small_expm1(rest), 2.0, 2.0}), with_exponent(exponent), 1.0});
  }

  Ref tanh(Ref x) {
    const Ref magnitude = op(Op::below, {op(Op::abs, {x}), 10.0});
    const auto [exponent, rest] = reduce(op(Op::add, {magnitude, magnitude}), exponent_bias);
    const Ref scale = with_exponent(exponent);
    const Ref expm1 = op(Op::fma, {scale, small_expm1(rest), op(Op::sub, {scale, 1.0})});
    return op(Op::copysign, {op(Op::div, {expm1, op(Op::add, {expm1, 2.0})}), x});
  }

  Ref expm1(Ref x) {
    const auto [exponent, rest] = reduce(clamp(x, -20, 89), exponent_bias - 1);
    const Ref half_scale = with_exponent(exponent);
    const Ref half = op(Op::fma, {half_scale, small_expm1(rest), op(Op::sub, {half_scale, 0.5})});
    return op(Op::select, {is_tiny(x), x, op(Op::add, {half, half})});
  }

  Ref log(Ref x) {
    const auto [n, f] = split(x);
    return log_if_ordinary(x, log_of_parts(n, f));
  }

  Ref log1p(Ref x) {
    const Ref sum = op(Op::add, {x, 1.0});
    const Ref exponent = exponent_of(as(DType::int32, sum));
    // The sum has lost digits of x, so only its exponent is used. Four times that power's inverse is never subnormal.
    const Ref scale = with_exponent(op(Op::sub, {exponent_bias + 2.0, exponent}));
    const Ref f = op(Op::fma, {op(Op::mul, {x, 0.25}), scale, op(Op::fma, {scale, 0.25, -1.0})});
    return op(Op::select, {is_tiny(x), x, log_if_ordinary(sum, log_of_parts(to(DType::float32, exponent), f))});
  }

  /// For a modest `y` that is no whole number. Its product with the logarithm needs float64.
  Ref pow(Ref x, double y) {
    const Ref base = op(Op::select, {op(Op::eq, {x, -infinity}), infinity, x});
    const auto [n, f] = split(base);
    const Ref wide = to(DType::float64, f);
    const Ref ratio = op(Op::div, {wide, op(Op::add, {wide, 2.0})});
    const Ref series = op(Op::mul, {ratio, polynomial(op(Op::mul, {ratio, ratio}), atanh_series)});
    const Ref product = op(Op::mul, {op(Op::fma, {to(DType::float64, n), std::numbers::ln2 / 2, series}), 2 * y});
    const Ref high = to(DType::float32, product);
    const Ref low = to(DType::float32, op(Op::sub, {product, to(DType::float64, high)}));
    const double sign = std::copysign(1.0, y);
    return exp(op(Op::mul, {log_if_ordinary(base, op(Op::mul, {high, sign})), sign}), low);
  }

  Ref erf(Ref x) {
    const Ref magnitude = op(Op::below, {op(Op::abs, {x}), 4.0});
    const Ref near = op(Op::fma, {magnitude, polynomial(op(Op::mul, {magnitude, magnitude}), erf_near_fit), magnitude});
    const Ref root = polynomial(op(Op::sub, {magnitude, erf_border}), erf_far_fit);
    const Ref square = op(Op::mul, {root, root});
    const Ref far = op(Op::fma, {op(Op::neg, {square}), square, 1.0});
    return op(Op::copysign, {op(Op::select, {op(Op::lt, {magnitude, erf_border}), near, far}), x});
  }

 private:
  Ref number(double value) { return builder_.literal(value, DType::float32); }
  Ref as(DType dtype, Ref value) { return builder_.apply(Op::bitcast, {value}, dtype); }
  Ref to(DType dtype, Ref value) { return builder_.apply(Op::cast, {value}, dtype); }
  Ref clamp(Ref x, double low, double high) { return op(Op::below, {op(Op::above, {x, low}), high}); }
  /// Whether `x * x` is nothing beside `x`.
  Ref is_tiny(Ref x) { return op(Op::lt, {op(Op::abs, {x}), 0x1p-25}); }

  Ref op(Op which, std::initializer_list<Term> terms) {
    DType dtype = DType::float32;
    for (const Term& term : terms) dtype = term.ref >= 0 ? builder_.dtype(term.ref) : dtype;
    const auto refs =
        transformed(terms, [&](const Term& t) { return t.ref >= 0 ? t.ref : builder_.literal(t.number, dtype); });
    return builder_.apply(which, refs, result_type(which, dtype));
  }

  Ref polynomial(Ref x, std::span<const double> coefficients) {
    Ref sum = builder_.literal(coefficients.front(), builder_.dtype(x));
    for (const double coefficient : coefficients.subspan(1)) sum = op(Op::fma, {sum, x, coefficient});
    return sum;
  }

  /// Splits x into `n * ln 2 + r`. Returns an int32 whose low nine bits are `n + bias`, and r.
  std::pair<Ref, Ref> reduce(Ref x, int bias) {
    const Ref rounded = op(Op::fma, {x, std::numbers::log2e, rounder + bias});
    const Ref n = op(Op::sub, {rounded, rounder + bias});
    return {as(DType::int32, rounded), op(Op::fma, {n, -ln2_low, op(Op::fma, {n, -ln2_high, x})})};
  }

  /// The power of two that is nearest to a normal float.
  Ref exponent_of(Ref bits) {
    constexpr double bits_of_root_half = 0x3f3504f3;
    return op(Op::shift_right, {op(Op::sub, {bits, bits_of_root_half}), double{mantissa_bits}});
  }

  /// Splits a positive x into `2^n * (1 + f)`.
  std::pair<Ref, Ref> split(Ref x) {
    const Ref subnormal = op(Op::lt, {x, double{std::numeric_limits<float>::min()}});
    const Ref bits = as(DType::int32, op(Op::select, {subnormal, op(Op::mul, {x, 0x1p23}), x}));
    const Ref exponent = exponent_of(bits);
    const Ref mantissa = as(DType::float32, op(Op::sub, {bits, op(Op::shift_left, {exponent, double{mantissa_bits}})}));
    const Ref n = to(DType::float32, exponent);
    return {op(Op::select, {subnormal, op(Op::sub, {n, double{mantissa_bits}}), n}), op(Op::sub, {mantissa, 1.0})};
  }

  Ref log_of_parts(Ref n, Ref f) {
    const Ref small = op(Op::fma, {op(Op::mul, {f, f}), polynomial(f, log_fit), op(Op::mul, {n, ln2_low})});
    return op(Op::fma, {n, ln2_high, op(Op::add, {small, f})});
  }

  /// `result` where x is positive and finite, and elsewhere its logarithm.
  Ref log_if_ordinary(Ref x, Ref result) {
    const Ref not_positive = op(Op::select, {op(Op::eq, {x, 0.0}), number(-infinity), number(infinity - infinity)});
    return op(Op::select, {op(Op::le, {x, 0.0}), not_positive, op(Op::select, {op(Op::lt, {x, infinity}), result, x})});
  }

  Ref small_expm1(Ref r) { return op(Op::fma, {op(Op::mul, {r, r}), polynomial(r, expm1_fit), r}); }
  Ref with_exponent(Ref biased) { return as(DType::float32, op(Op::shift_left, {biased, double{mantissa_bits}})); }

  NestBuilder& builder_;
};

/// 1 if a float is evidently never negative, -1 if never positive, and otherwise 0. It may be NaN.
std::vector<int> evident_signs(const Nest& nest) {
  std::vector<int> signs;
  const auto sign_of = [&](const Instr& instr) {
    if (instr.kind == Instr::Kind::literal)
      return as_double(instr.literal) > 0 ? 1 : (as_double(instr.literal) <= 0 ? -1 : 0);
    if (instr.kind != Instr::Kind::apply || !is_float(instr.dtype)) return 0;
    const int first = signs[instr.operands.front()];
    const int last = signs[instr.operands.back()];
    switch (instr.op) {
        // clang-format off
      case Op::abs: case Op::sqrt: case Op::exp: return 1;
      case Op::neg: return -first;
      case Op::mul: return instr.operands[0] == instr.operands[1] ? 1 : first * last;
      case Op::add: return first == last ? first : 0;
      case Op::min: return std::min({first, last, 0});
      case Op::below: return last < 0 && nest.code[instr.operands[1]].kind == Instr::Kind::literal ? -1 : 0;
      default: return 0;
        // clang-format on
    }
  };
  for (const Instr& instr : nest.code) signs.push_back(sign_of(instr));
  return signs;
}

/// Whether `sum` is `1 + exp(x)`, as in a sigmoid. If so, which operand is the power.
std::optional<Ref> power_beside_one(const Nest& nest, const Instr& sum) {
  for (int k = 0; k < 2; ++k) {
    const Instr& power = nest.code[sum.operands[k]];
    const Instr& other = nest.code[sum.operands[1 - k]];
    if (power.kind == Instr::Kind::apply && power.op == Op::exp && other.kind == Instr::Kind::literal &&
        as_double(other.literal) == 1)
      return sum.operands[k];
  }
  return std::nullopt;
}

}  // namespace

Nest inline_math(const Nest& nest, std::initializer_list<Op> built_in) {
  const std::vector<int> signs = evident_signs(nest);
  std::vector<int> readers(nest.code.size());
  for (const Instr& instr : nest.code) {
    for (const Ref operand : instr.operands) ++readers[operand];
  }
  std::map<Ref, Ref> exponents;  ///< the new operand of each old `exp`
  return rewritten(nest, [&](NestBuilder& builder, Instr& instr, Ref old) -> std::optional<Ref> {
    if (instr.kind != Instr::Kind::apply || instr.dtype != DType::float32 || contains(built_in, instr.op))
      return std::nullopt;
    Expander expander(builder);
    const Ref x = instr.operands[0];
    switch (instr.op) {
      case Op::add: {
        const std::optional<Ref> power = power_beside_one(nest, nest.code[old]);
        if (!power || readers[*power] > 1 || !exponents.contains(*power)) return std::nullopt;
        return expander.one_plus_exp(exponents.at(*power));
      }
      case Op::exp:
        exponents[old] = x;
        return signs[nest.code[old].operands[0]] < 0 ? expander.decay(x) : expander.exp(x);
      case Op::log:
        return expander.log(x);
      case Op::expm1:
        return expander.expm1(x);
      case Op::log1p:
        return expander.log1p(x);
      case Op::pow: {
        const Instr& power = builder.nest().code[instr.operands[1]];
        const double y = power.kind == Instr::Kind::literal ? as_double(power.literal) : 0;
        return std::abs(y) <= modest_power && y != std::trunc(y) ? std::optional(expander.pow(x, y)) : std::nullopt;
      }
      case Op::tanh:
        return expander.tanh(x);
      case Op::erf:
        return expander.erf(x);
      default:
        return std::nullopt;
    }
  });
}

}  // namespace axfuse
