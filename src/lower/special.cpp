// Special functions of 16-bit and 32-bit floats. Most are computed in float64, from series that are good to 1e-9.

#include <numbers>

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor narrow_input(Call& call) {
  only_if(call.dtype() != DType::float64, "the series are too short for float64");
  return call.input();
}

Tensor wide_input(Call& call) { return narrow_input(call).to(DType::float64); }

Tensor erfc(const Tensor& x) { return map(Op::erfc, {x}); }

/// `exp(x * x) * erfc(x)`.
Tensor scaled_erfc(const Tensor& x) {
  return where(x < 25, exp(x * x) * erfc(x), polynomial({1, -0.5, 0.75, -1.875}, 1 / (x * x)) * inv_sqrtpi / x);
}

/// The normal quantile of `(1 + centered) / 2`. `tail` is `(1 - |centered|) / 2` without its rounding.
Tensor normal_quantile(const Tensor& centered, const Tensor& tail) {
  // Abramowitz and Stegun's 26.2.23, and then one step of Halley's method.
  const Tensor t = sqrt(-2 * log(tail));
  const Tensor rough =
      t - polynomial({2.515517, 0.802853, 0.010328}, t) / polynomial({1, 1.432788, 0.189269, 0.001308}, t);
  const Tensor newton = (erfc(rough / sqrt2) / 2 - tail) * exp(rough * rough / 2) * (sqrt2 / inv_sqrtpi);
  const Tensor far = where(eq(tail, 0), infinity, rough + newton / (1 - rough * newton / 2));
  // Maclaurin's series of the inverse error function keeps the small results accurate.
  Coefficients factors = {1};
  Coefficients series = {1 / (sqrt2 * inv_sqrtpi)};
  for (int k = 1; k < 10; ++k) {
    factors.push_back(0);
    for (int m = 0; m < k; ++m) factors[k] += factors[m] * factors[k - 1 - m] / ((m + 1) * (2 * m + 1));
    series.push_back(series[0] * factors[k] / (2 * k + 1) * std::pow(pi / 4, k));
  }
  return where(abs(centered) < 0.4, centered * polynomial(series, centered * centered),
               map(Op::copysign, {far, centered}));
}

/// The derivative of the digamma function of this order, for positive `x`: a recurrence, and then Stirling's series.
Tensor positive_polygamma(const Tensor& x, int order) {
  const Coefficients bernoulli = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66};
  const int shift = 6 + 2 * order;
  const Tensor inverse = 1 / (x + shift);
  Coefficients series = {0};
  for (int k = 1; k <= length(bernoulli); ++k)
    series.push_back(bernoulli[k - 1] * std::tgamma(2 * k + order) / std::tgamma(2 * k + 1));
  const double factorial = std::tgamma(order + 1);
  Tensor total = whole_power(inverse, order) * (polynomial(series, inverse * inverse) + inverse * (factorial / 2));
  total = total + (order == 0 ? log(inverse) : whole_power(inverse, order) * std::tgamma(order));
  for (int k = 0; k < shift; ++k) total = total + factorial / whole_power(x + k, order + 1);
  return order % 2 == 0 ? -total : total;
}

Tensor polygamma(Call& call, int64_t order) {
  constexpr int highest_order = 6;
  only_if(order >= 0 && order <= highest_order, "the order is negative or high");
  const Tensor x = wide_input(call);
  const Tensor direct = positive_polygamma(where(x < 0, 1 - x, x), static_cast<int>(order));
  if (order == 1) {
    // PyTorch rounds this angle, which decides the values near the poles.
    const Tensor sine = map(Op::sin, {call.input() * pi}).to(DType::float64);
    return where(x < 0, pi * pi / (sine * sine) - direct, direct);
  }
  // The derivatives of the cotangent are polynomials in it.
  Coefficients derivative = {0, 1};
  for (int step = 0; step < order; ++step) {
    Coefficients next(derivative.size() + 1);
    for (int k = 1; k < length(derivative); ++k) {
      for (const int power : {k - 1, k + 1}) next[power] -= pi * k * derivative[k];
    }
    derivative = next;
  }
  const Tensor fraction = x - map(Op::round, {x});
  const Tensor reflected =
      (order % 2 == 0 ? direct : -direct) - pi * polynomial(derivative, 1 / map(Op::tan, {pi * fraction}));
  if (order == 0)
    return where(x < 0, where(eq(x, map(Op::round, {x})), not_a_number, reflected), where(eq(x, 0), -1 / x, direct));
  const Tensor off_poles = where(x < 0, reflected, where(eq(x, infinity), not_a_number, direct));
  return where((x <= 0) & eq(x, map(Op::round, {x})), order % 2 == 0 ? -infinity : infinity, off_poles);
}

/// `log(|gamma(x)|)`, by a recurrence and then Stirling's series. Its zeros at 1 and 2 need all of float64's digits.
Tensor log_gamma(const Tensor& x) {
  constexpr int shift = 7;
  const Tensor positive = where(x < 0, 1 - x, x);
  Tensor steps = positive;
  for (int k = 1; k < shift; ++k) steps = steps * (positive + k);
  const Tensor shifted = positive + shift;
  const Tensor inverse = 1 / shifted;
  const Coefficients series = {1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188, -691.0 / 360360, 1.0 / 156};
  const Tensor stirling =
      (shifted - 0.5) * log(shifted) - shifted + std::log(2 * pi) / 2 + inverse * polynomial(series, inverse * inverse);
  // Euler's reflection serves negative numbers.
  const Tensor whole = map(Op::round, {x});
  const Tensor logarithm = log(where(x < 0, steps * pi / abs(map(Op::sin, {pi * (x - whole)})), steps));
  const Tensor value = where(x < 0, logarithm - stirling, stirling - logarithm);
  return where(eq(x, whole) & ((x <= 0) | eq(x, infinity)), infinity, where(eq(x, 1) | eq(x, 2), 0, value));
}

/// The modified Bessel function of order 0 or 1, times `exp(-|x|)`.
Tensor scaled_bessel(const Tensor& x, int order) {
  constexpr int near_terms = 28;
  constexpr int far_terms = 10;
  Coefficients near = {order == 0 ? 1 : 0.5};
  Coefficients far = {inv_sqrtpi / sqrt2};
  for (int k = 1; k < near_terms; ++k) near.push_back(near.back() / (4.0 * k * (k + order)));
  for (int k = 1; k < far_terms; ++k) far.push_back(far.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k));
  const Tensor size = abs(x);
  const Tensor value = where(size < 15, polynomial(near, x * x) * whole_power(size, order) * exp(-size),
                             polynomial(far, 1 / size) / sqrt(size));
  return order == 0 ? value : map(Op::copysign, {value, x});
}

}  // namespace

void add_special_rules(Rules& rules) {
  rules.add_real({"special_erfcx"}, [](Call& c) { return scaled_erfc(wide_input(c)); });
  rules.add_real({"special_log_ndtr"}, [](Call& c) {
    const Tensor t = wide_input(c) / sqrt2;
    return where(t < -1, log(scaled_erfc(-t) / 2) - t * t, log1p(-erfc(t) / 2));
  });
  rules.add_real({"erfinv"}, [](Call& c) {
    const Tensor y = narrow_input(c);
    return normal_quantile(y, (1 - abs(y)) / 2) / sqrt2;
  });
  rules.add_real({"special_ndtri"}, [](Call& c) {
    const Tensor p = wide_input(c);
    return normal_quantile(2 * p - 1, minimum(p, 1 - p));
  });
  rules.add_real({"lgamma"}, [](Call& c) {
    // The CPU's library has no vector form of it.
    const Tensor x = c.input();
    return is_for_cpu(x) && x.dtype() == DType::float32 ? log_gamma(x.to(DType::float64)) : map(Op::lgamma, {x});
  });
  rules.add_real({"digamma"}, [](Call& c) { return polygamma(c, 0); });
  rules.add_real({"polygamma"}, [](Call& c) { return polygamma(c, c.integer("n")); });
  for (const int order : {0, 1}) {
    const std::string name = fmt::format("i{}", order);
    rules.add_real({"special_" + name + "e"}, [=](Call& c) { return scaled_bessel(wide_input(c), order); });
    rules.add_real({order == 0 ? name : "special_" + name, "special_modified_bessel_" + name}, [=](Call& c) {
      // PyTorch's result overflows where this factor does.
      return scaled_bessel(wide_input(c), order) * exp(abs(c.input())).to(DType::float64);
    });
  }
  rules.add_real({"special_spherical_bessel_j0"}, [](Call& c) {
    const Tensor x = c.input("x");
    return where(eq(abs(x), infinity), 0, where(eq(x, 0), 1, map(Op::sin, {x}) / x));
  });
}

}  // namespace axfuse
