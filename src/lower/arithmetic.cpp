// Arithmetic, comparison, logic and selection.

#include <bit>

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

/// Some operators do not round a single value to a 16-bit type: numbers on the GPU, and right factors on the CPU.
Tensor unrounded(Call& call, std::string_view name) {
  const bool single = call.is_by_value(name) || (!call.on_gpu() && product(call.tensor(name).shape()) == 1);
  return single ? call.parameter(name) : call.input(name);
}

Tensor add_scaled(Call& call, std::string_view base, std::string_view scaled, bool subtract) {
  for (const std::string_view name : {base, scaled}) {
    only_if(!subtract || !call.is_tensor(name) || call.tensor(name).dtype() != DType::boolean,
            "bool has no subtraction");
  }
  const auto read = [&](std::string_view name) { return call.on_gpu() ? unrounded(call, name) : call.input(name); };
  const Tensor a = read(base);
  const Tensor b = read(scaled);
  if (call.static_number("alpha") == 1) return subtract ? a - b : a + b;
  const Tensor alpha = read("alpha");
  return multiply_add(b, subtract ? -alpha : alpha, a);
}

Tensor checked_divisor(Call& call, const Tensor& divisor) {
  only_if(divisor.dtype() != DType::boolean, "bool has no division");
  if (!call.on_gpu() && !is_float(divisor.dtype()) && call.static_number("other").value_or(0) == 0) {
    call.check(eq(compact(divisor.expand(call.shape())), 0), "ZeroDivisionError");
  }
  return divisor;
}

/// If integers are divided by a power of two, its exponent. Rounding down is then a shift, as hashes and tilings need.
std::optional<int> shift_for_divisor(Call& call) {
  if (is_float(call.dtype()) || call.site().graph->processor == Processor::npu || !call.static_number("other") ||
      !call.is_size("other"))
    return std::nullopt;
  const int64_t divisor = call.integer("other");
  const auto bits = static_cast<uint64_t>(divisor);
  return divisor > 0 && std::has_single_bit(bits) ? std::optional(std::countr_zero(bits)) : std::nullopt;
}

Tensor divide(Call& call, std::string_view rounding) {
  const Tensor a = call.input();
  const Tensor b = checked_divisor(call, unrounded(call, "other"));
  if (const std::optional<int> bits = shift_for_divisor(call); bits && rounding == "floor")
    return map(Op::shift_right, {a, a.like(int64_t{*bits})});
  if (rounding == "floor") return floor_divide(a, b);
  if (call.on_gpu() && is_float(a.dtype()) && call.is_by_value("other")) {
    if (rounding.empty()) return a * (1 / call.operand("other", DType::float64)).to(a.dtype());
    return map(Op::trunc, {a * (1 / b)});
  }
  if (rounding.empty() || !is_float(a.dtype())) return a / b;
  const bool single = !call.on_gpu() && product(b.shape()) == 1;
  return map(Op::trunc, {single ? a / b : (a / b).to(call.dtype()).to(a.dtype())});
}

Tensor remainder(Call& call) {
  const Tensor b = checked_divisor(call, call.input("other"));
  if (shift_for_divisor(call)) return call.input() & (b - 1);
  const Tensor truncated = map(Op::rem, {call.input(), b});
  if (call.static_number("other") >= 1) return where(truncated < 0, truncated + b, truncated);
  return where(ne(truncated, 0) & ne(truncated < 0, b < 0), truncated + b, truncated);
}

Tensor lerp(Call& call) {
  const Tensor start = call.input();
  const Tensor end = call.input("end");
  const Tensor weight = call.parameter("weight");
  // Starting from the nearer end makes weights 0 and 1 exact.
  const Tensor near_start = abs(weight) < 0.5;
  return multiply_add(where(near_start, weight, weight - 1), end - start, where(near_start, start, end));
}

Tensor shift(Call& call, Op op) {
  only_if(info(call.dtype()).category == Category::integer, "only integers shift");
  const Tensor value = call.input();
  const Tensor count = call.input("other");
  const double last_bit = 8 * byte_size(call.dtype()) - 1;
  const Tensor in_range = (count >= 0) & (count <= last_bit);
  const Tensor shifted = map(op, {value, where(in_range, count, last_bit)});
  return op == Op::shift_right && !is_unsigned(call.dtype()) ? shifted : where(in_range, shifted, 0);
}

Tensor clamp_rule(Call& call) {
  Tensor x = call.input();
  if (call.has("min")) x = maximum(x, call.input("min"));
  if (call.has("max")) x = minimum(x, call.input("max"));
  return x;
}

Tensor ignoring_nan(Call& call, Op op) {
  const Tensor a = call.input();
  const Tensor b = call.input("other");
  return where(is_nan(a), b, where(is_nan(b), a, map(op, {a, b})));
}

Tensor nan_to_num(Call& call) {
  const Tensor x = call.input();
  const auto replacement = [&](std::string_view name, double otherwise) {
    return call.has(name) ? call.input(name) : x.like(otherwise);
  };
  const double largest = largest_finite(call.dtype());
  const Tensor finite = where(eq(x, infinity), replacement("posinf", largest),
                              where(eq(x, -infinity), replacement("neginf", -largest), x));
  return is_float(x.dtype()) ? where(is_nan(x), replacement("nan", 0), finite) : x;
}

void add_comparison(Rules& rules, const char* name, Op op, bool swapped) {
  rules.add({name}, [=](Call& call) {
    const DType type = call.common_type("self", "other");
    const Tensor a = call.operand("self", type).to(arithmetic_type(type));
    const Tensor b = call.operand("other", type).to(arithmetic_type(type));
    return swapped ? map(op, {b, a}) : map(op, {a, b});
  });
}

void add_bitwise(Rules& rules, const std::string& name, Op op) {
  rules.add({"bitwise_" + name, "__" + name + "__", "logical_" + name}, [=](Call& call) {
    only_if(!is_float(call.dtype()), "floats have no bitwise operators");
    return map(op, {call.input(), call.input("other")});
  });
}

/// A test that no integer passes.
void add_float_test(Rules& rules, const char* name, Tensor (*test)(const Tensor&)) {
  rules.add({name}, [=](Call& call) {
    const Tensor x = call.widened();
    return is_float(x.dtype()) ? test(x) : constant(call.site(), 0.0, DType::boolean, x.shape());
  });
}

}  // namespace

void add_arithmetic_rules(Rules& rules) {
  rules.add({"add"}, [](Call& c) { return add_scaled(c, "self", "other", false); });
  rules.add({"sub"}, [](Call& c) { return add_scaled(c, "self", "other", true); });
  rules.add({"rsub"}, [](Call& c) { return add_scaled(c, "other", "self", true); });
  rules.add({"mul"}, [](Call& c) { return c.input() * unrounded(c, "other"); });
  rules.add({"div", "true_divide"}, [](Call& c) { return divide(c, c.string("rounding_mode")); });
  rules.add({"floor_divide"}, [](Call& c) { return divide(c, "floor"); });
  rules.add({"remainder"}, remainder);
  rules.add({"fmod"}, [](Call& c) { return map(Op::rem, {c.input(), checked_divisor(c, c.input("other"))}); });
  rules.add({"neg"}, [](Call& c) { return -c.input(); });
  rules.add({"abs"}, [](Call& c) { return abs(c.input()); });
  rules.add({"sign", "sgn"}, [](Call& c) { return sign(c.input()); });
  rules.add({"fma"}, [](Call& c) { return multiply_add(c.input("a"), c.parameter("b"), c.input("c")); });
  rules.add_real({"lerp"}, lerp);
  rules.add({"addcmul"}, [](Call& c) {
    return multiply_add(c.parameter("value") * c.input("tensor1"), c.input("tensor2"), c.input());
  });
  rules.add({"addcdiv"},
            [](Call& c) { return c.input() + c.parameter("value") * c.input("tensor1") / c.input("tensor2"); });

  rules.add({"maximum"}, [](Call& c) { return maximum(c.input(), c.input("other")); });
  rules.add({"minimum"}, [](Call& c) { return minimum(c.input(), c.input("other")); });
  rules.add({"fmax"}, [](Call& c) { return ignoring_nan(c, Op::max); });
  rules.add({"fmin"}, [](Call& c) { return ignoring_nan(c, Op::min); });
  rules.add({"clamp", "clamp_min", "clamp_max"}, clamp_rule);
  rules.add({"nan_to_num"}, nan_to_num);
  rules.add({"heaviside"}, [](Call& c) {
    const Tensor x = c.input();
    return where(eq(x, 0), c.input("values"), (x > 0).to(x.dtype()));
  });
  rules.add({"where"}, [](Call& c) {
    return where(c.operand("condition", DType::boolean), c.operand("self", c.dtype()), c.operand("other", c.dtype()));
  });
  rules.add({"masked_fill"},
            [](Call& c) { return where(c.operand("mask", DType::boolean), c.fill_value(), c.tensor()); });

  add_comparison(rules, "eq", Op::eq, false);
  add_comparison(rules, "ne", Op::ne, false);
  add_comparison(rules, "lt", Op::lt, false);
  add_comparison(rules, "le", Op::le, false);
  add_comparison(rules, "gt", Op::lt, true);
  add_comparison(rules, "ge", Op::le, true);
  add_float_test(rules, "isnan", is_nan);
  add_float_test(rules, "isinf", [](const Tensor& x) { return eq(abs(x), infinity); });
  add_float_test(rules, "isposinf", [](const Tensor& x) { return eq(x, infinity); });
  add_float_test(rules, "isneginf", [](const Tensor& x) { return eq(x, -infinity); });
  rules.add({"signbit"}, [](Call& c) {
    const Tensor x = c.widened();
    return (is_float(x.dtype()) ? map(Op::copysign, {1.0, x}) : x) < 0;
  });

  add_bitwise(rules, "and", Op::bit_and);
  add_bitwise(rules, "or", Op::bit_or);
  add_bitwise(rules, "xor", Op::bit_xor);
  rules.add({"bitwise_not", "logical_not"}, [](Call& c) {
    only_if(!is_float(c.dtype()), "floats have no bitwise operators");
    return ~c.input();
  });
  rules.add({"bitwise_left_shift", "__lshift__"}, [](Call& c) { return shift(c, Op::shift_left); });
  rules.add({"bitwise_right_shift", "__rshift__"}, [](Call& c) { return shift(c, Op::shift_right); });
}

}  // namespace axfuse
