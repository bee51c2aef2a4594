// Powers, roundings and the transcendental functions.

#include <cfloat>
#include <cmath>
#include <numbers>

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

Tensor real_input(Call& call, std::string_view name = "self") {
  only_if(is_float(call.dtype()), "the result is not a float");
  return call.input(name);
}

Tensor power(Call& call) {
  const Tensor x = call.input();
  only_if(!call.is_tensor("self") || call.tensor().dtype() != DType::boolean, "the base is bool");
  const std::optional<double> fixed = call.static_number("exponent");
  const double exponent = fixed.value_or(std::nan(""));
  const bool whole = std::trunc(exponent) == exponent && std::abs(exponent) <= 64;
  if (!is_float(x.dtype())) {
    only_if(whole && exponent >= 0, "an integer power needs a small constant exponent");
    return whole_power(x, static_cast<int64_t>(exponent));
  }
  // PyTorch multiplies for these and takes roots for the halves, which decides the signs of zeros and infinities.
  if (std::abs(exponent) == 0.5 && call.dtype() != DType::float16) return exponent > 0 ? sqrt(x) : 1 / sqrt(x);
  const bool as_pytorch = whole && exponent >= -2 && exponent <= 3;
  // float64 products of a float32 are closer to the true power than float32 can show.
  if (as_pytorch || (whole && std::abs(exponent) <= 6 && x.dtype() == DType::float32)) {
    const Tensor magnitude = whole_power(as_pytorch ? x : x.to(DType::float64), std::llround(std::abs(exponent)));
    return exponent < 0 ? 1 / magnitude : magnitude;
  }
  if (std::abs(exponent) == 1.5 && x.dtype() == DType::float32) {
    // Inverse-square forces use these. Dividing twice keeps subnormal results.
    const Tensor base = where(eq(x, -infinity) | eq(x, 0), abs(x), x);
    return exponent > 0 ? base * sqrt(base) : 1 / sqrt(base) / base;
  }
  if (!call.is_tensor("self") && call.static_number("self") == 2 && is_for_cpu(x))
    return map(Op::exp2, {call.input("exponent")});
  return map(Op::pow, {x, call.input("exponent")});
}

Tensor round(Call& call) {
  const Tensor x = call.input();
  const int64_t decimals = call.has("decimals") ? call.integer("decimals") : 0;
  if (decimals == 0) return is_float(x.dtype()) ? map(Op::round, {x}) : x;
  only_if(is_float(call.dtype()), "integers have no decimals");
  const double scale = std::pow(10.0, static_cast<double>(std::abs(decimals)));
  return decimals > 0 ? map(Op::round, {x * scale}) / scale : map(Op::round, {x / scale}) * scale;
}

Tensor log_add_exp(Call& call, double log_base) {
  const Tensor a = real_input(call);
  const Tensor b = call.input("other");
  const Tensor finite = maximum(a, b) + log1p(exp(-abs(a - b) * log_base)) / log_base;
  return where(eq(a, b) & eq(abs(a), infinity), a, finite);
}

Tensor x_log_y(Call& call, Op logarithm) {
  const Tensor x = real_input(call);
  const Tensor y = call.input("other");
  return where(eq(x, 0) & ~is_nan(y), 0, x * map(logarithm, {y}));
}

Tensor logit(Call& call) {
  Tensor x = real_input(call);
  if (call.has("eps") && call.real("eps") >= 0) {
    const Tensor low = call.input("eps");
    x = where(x < low, low, where(x > 1 - low, 1 - low, x));
  }
  return log(x / (1 - x));
}

Tensor logit_backward(Call& call) {
  const Tensor x = call.input();
  const bool is_clamped = call.has("eps") && call.real("eps") >= 0;
  const Tensor low = is_clamped ? call.parameter("eps") : x.like(0.0);
  const double outside = is_clamped ? 0 : std::numeric_limits<double>::quiet_NaN();
  return where((x < low) | (x > 1 - low), outside, call.input("grad_output") / (x * (1 - x)));
}

Tensor ldexp(Call& call) {
  only_if(call.dtype() != DType::float64 || is_float(call.tensor("other").dtype()), "the power of two may overflow");
  const bool whole = !is_float(call.tensor("other").dtype()) && is_float(call.tensor().dtype());
  if (!whole)
    return real_input(call) * map(Op::exp2, {call.input("other")}).to(call.dtype()).to(arithmetic_type(call.dtype()));
  constexpr double past_float32 = 300;
  return call.input().to(DType::float64) *
         map(Op::exp2, {clamp(call.operand("other", DType::float64), -past_float32, past_float32)});
}

Outputs frexp(Call& call) {
  constexpr int64_t fraction_bits = 52;
  constexpr int64_t exponent_mask = 0x7ff;
  constexpr int64_t exponent_of_half = 1022;
  only_if(is_float(call.tensor().dtype()), "integers have no exponent");
  const Tensor x = call.operand("self", DType::float64);
  const Tensor subnormal = abs(x) < DBL_MIN;
  const Tensor bits = bitcast(where(subnormal, x * 0x1p64, x), DType::int64);
  const Tensor exponent = map(Op::shift_right, {bits, bits.like(fraction_bits)}) & bits.like(exponent_mask);
  const Tensor mantissa =
      (bits & bits.like(~(exponent_mask << fraction_bits))) | bits.like(exponent_of_half << fraction_bits);
  const Tensor ordinary = ne(x, 0) & (abs(x) < infinity);
  return {
      where(ordinary, bitcast(mantissa, DType::float64), x),
      where(ordinary, exponent - where(subnormal, bits.like(exponent_of_half + 64), bits.like(exponent_of_half)), 0)};
}

}  // namespace

void add_math_rules(Rules& rules) {
  for (const OpInfo& row : op_table) {
    const Op op = row.op;
    if ((row.domain != Domain::library && op != Op::sqrt && op != Op::copysign) || op == Op::pow || op == Op::lgamma)
      continue;
    rules.add({std::string(row.name)}, [op](Call& c) {
      only_if(op != Op::nextafter || !is_half(c.dtype()), "the step depends on the 16-bit format");
      return info(op).arity == 1 ? map(op, {real_input(c)}) : map(op, {real_input(c), c.input("other")});
    });
  }
  for (const Op op : {Op::floor, Op::ceil, Op::trunc}) {
    rules.add({std::string(info(op).name)},
              [op](Call& c) { return is_float(c.dtype()) ? map(op, {c.input()}) : c.input(); });
  }
  rules.add({"round"}, round);
  rules.add({"frac"}, [](Call& c) { return real_input(c) - map(Op::trunc, {c.input()}); });
  rules.add({"pow"}, power);
  rules.add_real({"ldexp"}, ldexp);
  rules.add({"frexp"}, frexp);
  rules.add({"reciprocal"}, [](Call& c) { return 1 / real_input(c); });
  rules.add({"rsqrt"}, [](Call& c) { return 1 / sqrt(real_input(c)); });
  rules.add({"logaddexp"}, [](Call& c) { return log_add_exp(c, 1); });
  rules.add({"logaddexp2"}, [](Call& c) { return log_add_exp(c, std::numbers::ln2); });
  rules.add({"xlogy"}, [](Call& c) { return x_log_y(c, Op::log); });
  rules.add({"special_xlog1py"}, [](Call& c) { return x_log_y(c, Op::log1p); });
  rules.add({"logit"}, logit);
  rules.add_real({"logit_backward"}, logit_backward);
  rules.add({"angle"}, [](Call& c) {
    const Tensor x = real_input(c);
    return where(is_nan(x), x, where(x < 0, std::numbers::pi, x.like(0.0)));
  });
  rules.add({"deg2rad"}, [](Call& c) { return real_input(c) * (std::numbers::pi / 180); });
  rules.add({"rad2deg"}, [](Call& c) { return real_input(c) * (180 / std::numbers::pi); });
  rules.add({"sinc"}, [](Call& c) {
    const Tensor angle = real_input(c) * std::numbers::pi;
    return where(eq(angle, 0), 1, map(Op::sin, {angle}) / angle);
  });
  rules.add({"special_entr"}, [](Call& c) {
    const Tensor x = real_input(c);
    return where(x < 0, -infinity, where(eq(x, 0), 0, -x * log(x)));
  });
}

}  // namespace axfuse
