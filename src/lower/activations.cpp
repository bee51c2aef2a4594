// Activation functions and their gradients.

#include <numbers>

#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

constexpr double gelu_cubic = 0.044715;
constexpr double sqrt_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

Tensor upstream(Call& call) { return call.input("grad_output"); }

bool takes_short_series(const Tensor& x) { return x.dtype() == DType::float32 && is_for_cpu(x); }

/// The short series are minimax fits to the fourth root of a tail, up to where that rounds to nothing beside 1.
Tensor normal_cdf(const Tensor& x) {
  if (!takes_short_series(x)) return multiply_add(map(Op::erf, {x * (1 / std::numbers::sqrt2)}), 0.5, x.like(0.5));
  const Coefficients fit = {1,
                            -0.19947101,
                            -0.05968493,
                            0.0054753125,
                            0.004637666,
                            -0.00019371224,
                            -0.0002577888,
                            2.399015e-05,
                            7.1457684e-06,
                            -1.4762827e-06,
                            8.039372e-08};
  const Tensor square = whole_power(polynomial(fit, map(Op::below, {abs(x), 5.75})), 2);
  return multiply_add(map(Op::copysign, {multiply_add(-square, square, x.like(1)), x}), 0.5, x.like(0.5));
}

/// The derivative of `x * normal_cdf(x)`.
Tensor gelu_slope(const Tensor& x) {
  if (!takes_short_series(x)) return multiply_add(x, exp(x * x * -0.5) * (sqrt_2_over_pi / 2), normal_cdf(x));
  const Coefficients fit = {1,
                            -0.0664036,
                            -0.09493534,
                            -0.0031593102,
                            0.0077987635,
                            -0.00017968184,
                            -0.00024172675,
                            -3.2849624e-05,
                            2.4660658e-05,
                            -4.029123e-06,
                            2.8349487e-07,
                            -7.4009336e-09};
  const Tensor distance = map(Op::below, {abs(x), 6.25});
  // The tail changes its sign where GELU is lowest.
  const Tensor past_lowest = multiply_add(distance, 1.330156, x.like(-1));
  const Tensor odd = multiply_add(past_lowest, whole_power(polynomial(fit, distance), 4), x.like(1));
  // Eager's is NaN for an infinite `x`.
  return multiply_add(map(Op::copysign, {odd, x}), 0.5, multiply_add(x, 0, x.like(0.5)));
}

/// `1 + exp(-2u)`, whose reciprocal is `(1 + tanh(u)) / 2` without the cancellation for negative `u`.
Tensor gelu_denominator(const Tensor& x) {
  return 1 + exp(x * multiply_add(x * x, -2 * sqrt_2_over_pi * gelu_cubic, x.like(-2 * sqrt_2_over_pi)));
}

Tensor gelu(Call& call) {
  const Tensor x = call.input();
  return call.string("approximate") == "tanh" ? x / gelu_denominator(x) : x * normal_cdf(x);
}

Tensor gelu_backward(Call& call) {
  const Tensor x = call.input();
  if (call.string("approximate") != "tanh") return upstream(call) * gelu_slope(x);
  const Tensor gate = 1 / gelu_denominator(x);
  const Tensor slope = multiply_add(x * x, 6 * sqrt_2_over_pi * gelu_cubic, x.like(2 * sqrt_2_over_pi));
  return upstream(call) * multiply_add(x * (gate * (1 - gate)), slope, gate);
}

Tensor elu(Call& call) {
  const Tensor x = call.input();
  const Tensor scale = call.parameter("scale");
  const Tensor negative = map(Op::expm1, {x * call.parameter("input_scale")}) * (call.parameter("alpha") * scale);
  return where(x > 0, x * scale, negative);
}

Tensor celu(Call& call) {
  const double alpha = call.real("alpha");
  only_if(alpha != 0, "alpha is zero");
  const Tensor x = call.input();
  return where(x > 0, x, map(Op::expm1, {x * (1 / alpha)}) * alpha);
}

Tensor elu_backward(Call& call) {
  const Tensor x = call.input("self_or_result");
  const Tensor scale = call.parameter("scale");
  const Tensor input_scale = call.parameter("input_scale");
  const Tensor floor = call.parameter("alpha") * scale;
  const Tensor slope = input_scale * (call.flag("is_result") ? x + floor : floor * exp(x * input_scale));
  return upstream(call) * where(x <= 0, slope, scale);
}

Tensor softplus(Call& call) {
  const Tensor beta = call.parameter("beta");
  const Tensor scaled = call.input() * beta;
  return where(scaled > call.parameter("threshold"), call.input(), log1p(exp(scaled)) / beta);
}

Tensor softplus_backward(Call& call) {
  const Tensor scaled = call.input() * call.parameter("beta");
  const Tensor grown = exp(scaled);
  return where(scaled > call.parameter("threshold"), upstream(call), upstream(call) * grown / (grown + 1));
}

std::pair<Tensor, Tensor> glu_halves(Call& call) {
  const Tensor x = call.input();
  const int axis = call.axis("dim", x.rank());
  const Size half = floor_div(x.size(axis), 2);
  return {x.slice(axis, 0, half), sigmoid(x.slice(axis, half, half))};
}

Tensor glu_backward(Call& call) {
  const auto [value, gate] = glu_halves(call);
  const Tensor grad = upstream(call);
  return concat({grad * gate, (1 - gate) * gate * value * grad}, call.axis("dim", grad.rank()));
}

Tensor within_lambda(Call& call) { return abs(call.input()) <= call.input("lambd"); }

/// `tanh(log(1 + e^x))`, which is `(s^2 - 1) / (s^2 + 1)` with `s = 1 + e^x`. Past the limit it rounds to 1.
Tensor mish_gate(const Tensor& x) {
  const Tensor power = exp(minimum(x, 24));
  const Tensor square_less_one = power * (power + 2);
  return square_less_one / (square_less_one + 2);
}

}  // namespace

void add_activation_rules(Rules& rules) {
  rules.add({"relu"}, [](Call& c) { return maximum(c.input(), 0); });
  rules.add({"threshold"},
            [](Call& c) { return where(c.input() <= c.parameter("threshold"), c.input("value"), c.input()); });
  rules.add_real({"threshold_backward"},
                 [](Call& c) { return where(c.input() <= c.parameter("threshold"), 0, upstream(c)); });
  rules.add_real({"leaky_relu"}, [](Call& c) {
    const Tensor x = c.input();
    return where(x > 0, x, x * c.parameter("negative_slope"));
  });
  rules.add_real({"leaky_relu_backward"}, [](Call& c) {
    only_if(!c.flag("self_is_result") || c.real("negative_slope") >= 0, "the result does not determine the input");
    return where(c.input() > 0, upstream(c), upstream(c) * c.parameter("negative_slope"));
  });
  rules.add_real({"_prelu_kernel"},
                 [](Call& c) { return where(c.input() > 0, c.input(), c.input() * c.input("weight")); });
  rules.add_real({"_prelu_kernel_backward"}, [](Call& c) {
    const Tensor x = c.widened();
    const Tensor grad = c.widened("grad_output");
    return Outputs{where(x > 0, grad, grad * c.widened("weight")), where(x > 0, 0, x * grad)};
  });
  rules.add({"hardtanh"}, [](Call& c) { return clamp(c.input(), c.input("min_val"), c.input("max_val")); });
  rules.add_real({"hardtanh_backward"}, [](Call& c) {
    return where((c.input() <= c.parameter("min_val")) | (c.input() >= c.parameter("max_val")), 0, upstream(c));
  });
  rules.add_real({"hardsigmoid"}, [](Call& c) { return clamp(c.input() + 3, 0, 6) / 6; });
  rules.add_real({"hardsigmoid_backward"},
                 [](Call& c) { return where(abs(c.input()) < 3, upstream(c) * (1.0 / 6), 0); });
  rules.add_real({"hardswish"}, [](Call& c) { return c.input() * clamp(c.input() + 3, 0, 6) / 6; });
  rules.add_real({"hardswish_backward"}, [](Call& c) {
    const Tensor x = c.input();
    return where(x <= -3, 0, where(x < 3, upstream(c) * (x / 3 + 0.5), upstream(c)));
  });
  rules.add_real({"hardshrink"}, [](Call& c) { return where(within_lambda(c), 0, c.input()); });
  rules.add_real({"softshrink"}, [](Call& c) {
    only_if(c.real("lambd") >= 0, "lambda is negative");
    return where(within_lambda(c), c.input() * 0, c.input() - map(Op::copysign, {c.parameter("lambd"), c.input()}));
  });
  rules.add_real({"hardshrink_backward", "softshrink_backward"},
                 [](Call& c) { return where(within_lambda(c), 0, c.input(c.spelling({"grad_output", "grad_out"}))); });

  rules.add_real({"sigmoid"}, [](Call& c) { return sigmoid(c.input()); });
  rules.add_real({"sigmoid_backward"},
                 [](Call& c) { return upstream(c) * (1 - c.input("output")) * c.input("output"); });
  rules.add_real({"tanh_backward"}, [](Call& c) {
    const Tensor y = c.input("output");
    return upstream(c) * multiply_add(-y, y, y.like(1.0));
  });
  rules.add_real({"silu"}, [](Call& c) { return c.input() / (1 + exp(-c.input())); });
  rules.add_real({"silu_backward"}, [](Call& c) {
    const Tensor gate = sigmoid(c.input());
    return upstream(c) * gate * multiply_add(c.input(), 1 - gate, gate.like(1.0));
  });
  rules.add_real({"gelu"}, gelu);
  rules.add_real({"gelu_backward"}, gelu_backward);
  rules.add_real({"elu"}, elu);
  rules.add_real({"celu"}, celu);
  rules.add_real({"elu_backward"}, elu_backward);
  rules.add_real({"softplus"}, softplus);
  rules.add_real({"softplus_backward"}, softplus_backward);
  rules.add_real({"mish"}, [](Call& c) { return c.input() * mish_gate(c.input()); });
  rules.add_real({"mish_backward"}, [](Call& c) {
    const Tensor x = c.input();
    const Tensor gate = mish_gate(x);
    return upstream(c) * (gate + x * sigmoid(x) * (1 - gate * gate));
  });
  rules.add_real({"log_sigmoid_forward"}, [](Call& c) {
    const Tensor tail = exp(-abs(c.widened()));
    return Outputs{minimum(c.widened(), 0) - log1p(tail), tail};
  });
  rules.add_real({"log_sigmoid_backward"}, [](Call& c) {
    const Tensor tail = c.input("buffer");
    return upstream(c) * where(c.input() < 0, 1 - tail / (1 + tail), tail / (1 + tail));
  });
  rules.add_real({"glu"}, [](Call& c) {
    const auto [value, gate] = glu_halves(c);
    return value * gate;
  });
  rules.add_real({"glu_backward"}, glu_backward);
  rules.add_real({"native_dropout_backward"},
                 [](Call& c) { return upstream(c) * c.input("mask") * c.parameter("scale"); });
}

}  // namespace axfuse
