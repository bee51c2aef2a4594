#include "kernel/math.h"

#include <cmath>
#include <limits>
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

/// Adding this rounds a small float to an integer, which lands in the low bits of the sum.
constexpr double rounder = 0x1.8p23;

// Minimax fits with float32 coefficients, highest power first.
/// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
constexpr std::array expm1_fit = {0.0013818939, 0.008368704, 0.04166829, 0.16666521, 0.49999994};
/// (log(1 + f) - f) / f^2 for 1 + f in [sqrt(1/2), sqrt(2)].
constexpr std::array log_fit = {-0.07622862, 0.12908499, -0.13244689, 0.14181219, -0.16608763,
                                0.20002,     -0.250016,  0.33333325,  -0.49999988};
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

  Ref exp(Ref x) {
    // At the lower clamp both halves of the scale are exactly zero, which avoids a slow underflow.
    const auto [exponent, rest] = reduce(op(Op::below, {op(Op::above, {x, -176.0}), 89.0}), 2 * exponent_bias);
    // Scaling in two halves reaches subnormal and infinite results.
    const Ref half = op(Op::shift_right, {exponent, 1.0});
    const Ref scaled = op(Op::mul, {op(Op::add, {small_expm1(rest), 1.0}), with_exponent(half)});
    return op(Op::mul, {scaled, with_exponent(op(Op::sub, {exponent, half}))});
  }

  Ref tanh(Ref x) {
    const Ref magnitude = op(Op::below, {op(Op::abs, {x}), 10.0});
    const auto [exponent, rest] = reduce(op(Op::add, {magnitude, magnitude}), exponent_bias);
    const Ref scale = with_exponent(exponent);
    const Ref expm1 = op(Op::fma, {scale, small_expm1(rest), op(Op::sub, {scale, 1.0})});
    return op(Op::copysign, {op(Op::div, {expm1, op(Op::add, {expm1, 2.0})}), x});
  }

  Ref log(Ref x) {
    const Ref subnormal = op(Op::lt, {x, double{std::numeric_limits<float>::min()}});
    const Ref bits = as(DType::int32, op(Op::select, {subnormal, op(Op::mul, {x, 0x1p23}), x}));
    constexpr double bits_of_root_half = 0x3f3504f3;
    const Ref exponent = op(Op::shift_right, {op(Op::sub, {bits, bits_of_root_half}), double{mantissa_bits}});
    const Ref mantissa = as(DType::float32, op(Op::sub, {bits, op(Op::shift_left, {exponent, double{mantissa_bits}})}));
    const Ref f = op(Op::sub, {mantissa, 1.0});
    const Ref scaled_exponent = builder_.apply(Op::cast, {exponent}, DType::float32);
    const Ref n = op(Op::select, {subnormal, op(Op::sub, {scaled_exponent, double{mantissa_bits}}), scaled_exponent});
    const Ref small = op(Op::fma, {op(Op::mul, {f, f}), polynomial(f, log_fit), op(Op::mul, {n, ln2_low})});
    const Ref result = op(Op::fma, {n, ln2_high, op(Op::add, {small, f})});

    const Ref not_positive = op(Op::select, {op(Op::eq, {x, 0.0}), number(-infinity), number(infinity - infinity)});
    return op(Op::select, {op(Op::le, {x, 0.0}), not_positive, op(Op::select, {op(Op::lt, {x, infinity}), result, x})});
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

  Ref op(Op which, std::initializer_list<Term> terms) {
    DType dtype = DType::float32;
    for (const Term& term : terms) dtype = term.ref >= 0 ? builder_.dtype(term.ref) : dtype;
    const auto refs =
        transformed(terms, [&](const Term& t) { return t.ref >= 0 ? t.ref : builder_.literal(t.number, dtype); });
    return builder_.apply(which, refs, result_type(which, dtype));
  }

  Ref polynomial(Ref x, std::span<const double> coefficients) {
    Ref sum = number(coefficients.front());
    for (const double coefficient : coefficients.subspan(1)) sum = op(Op::fma, {sum, x, coefficient});
    return sum;
  }

  /// Splits x into `n * ln 2 + r`. Returns an int32 whose low nine bits are `n + bias`, and r.
  std::pair<Ref, Ref> reduce(Ref x, int bias) {
    const Ref rounded = op(Op::fma, {x, std::numbers::log2e, rounder + bias});
    const Ref n = op(Op::sub, {rounded, rounder + bias});
    return {as(DType::int32, rounded), op(Op::fma, {n, -ln2_low, op(Op::fma, {n, -ln2_high, x})})};
  }

  Ref small_expm1(Ref r) { return op(Op::fma, {op(Op::mul, {r, r}), polynomial(r, expm1_fit), r}); }
  Ref with_exponent(Ref biased) { return as(DType::float32, op(Op::shift_left, {biased, double{mantissa_bits}})); }

  NestBuilder& builder_;
};

/// Which values can be no NaN with more bits than bfloat16 has. Hardware arithmetic hands on an operand's NaN or makes
/// the default one, which has none.
std::vector<bool> has_only_short_nans(const Nest& nest) {
  std::vector<bool> short_nans;
  for (const Instr& instr : nest.code) {
    const bool in_hardware = instr.kind == Instr::Kind::apply && instr.op != Op::bitcast && instr.op != Op::rem &&
                             (info(instr.op).domain != Domain::library || instr.op == Op::exp);
    const bool is_number = instr.kind == Instr::Kind::literal && !std::isnan(as_double(instr.literal));
    short_nans.push_back(
        !is_float(instr.dtype) || instr.dtype == DType::bfloat16 || is_number ||
        (in_hardware && std::ranges::all_of(instr.operands, [&](Ref ref) { return short_nans[ref]; })));
  }
  return short_nans;
}

}  // namespace

Nest inline_math(const Nest& nest, std::initializer_list<Op> built_in) {
  const std::vector<bool> short_nans = has_only_short_nans(nest);
  return rewritten(nest, [&](NestBuilder& builder, Instr& instr, Ref old) -> std::optional<Ref> {
    if (instr.kind == Instr::Kind::apply && instr.op == Op::cast && instr.dtype == DType::bfloat16 &&
        builder.dtype(instr.operands[0]) == DType::float32 && short_nans[nest.code[old].operands[0]]) {
      instr.op = Op::narrow;
    }
    if (instr.kind != Instr::Kind::apply || instr.dtype != DType::float32 || contains(built_in, instr.op))
      return std::nullopt;
    Expander expander(builder);
    const Ref x = instr.operands[0];
    switch (instr.op) {
      case Op::exp:
        return expander.exp(x);
      case Op::log:
        return expander.log(x);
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
