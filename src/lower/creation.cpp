// Operators that make a tensor from nothing, or copy one.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

/// The tensor and stride arguments of a factory only decide the result's type and layout.
Tensor filled(Call& call, const Tensor& value) {
  call.ignore({"self", "stride", "physical_layout"});
  return value.expand(call.shape());
}

Tensor arange(Call& call) {
  call.ignore({"end"});
  const DType type = is_float(call.dtype()) ? DType::float64 : DType::int64;
  const auto whole = [&](std::string_view name) {
    const double number = call.static_number(name).value_or(0);
    return number == as_double(convert(number, DType::int64));
  };
  only_if(is_float(type) || (whole("start") && whole("step")), "an integer range has a fractional argument");
  if (!is_float(type) && call.is_size("start") && call.is_size("step")) {
    return iota(call.site(), {call.size("start"), {call.size("step")}}, call.shape());
  }
  Tensor values = positions(call.site(), call.shape(), 0).to(type);
  if (call.has("step") && call.static_number("step") != 1) values = values * call.operand("step", type);
  if (call.has("start") && call.static_number("start") != 0) values = values + call.operand("start", type);
  return values;
}

Tensor evenly_spaced(Call& call, DType type) {
  only_if(is_float(call.dtype()) && !is_half(call.dtype()), "PyTorch's rounding depends on its vector width");
  const Size steps = call.size("steps");
  const Tensor start = call.input("start").to(type);
  const Tensor end = call.input("end").to(type);
  const Tensor position = positions(call.site(), call.shape(), 0);
  const Tensor last = scalar(call.site(), max(steps - 1, 1), type);
  const Tensor step = (end - start) / last;
  // Each half counts from its own end, so both ends are exact.
  const Tensor first_half = position < scalar(call.site(), max(floor_div(steps, 2), 1), DType::int64);
  const Tensor count = position.to(type);
  return where(first_half, multiply_add(step, count, start), multiply_add(step, count - last, end));
}

/// How far right of the main diagonal each element of the result is.
Tensor diagonal_offsets(Call& call) {
  const int rank = length(call.shape());
  Shape steps(rank, 0);
  steps.at(rank - 2) = -1;
  steps.at(rank - 1) = 1;
  return iota(call.site(), {0, steps}, call.shape());
}

}  // namespace

void add_creation_rules(Rules& rules) {
  // Uninitialised memory may hold anything, zeros included.
  rules.add({"zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like", "new_empty", "empty_strided",
             "new_empty_strided", "empty_permuted"},
            [](Call& c) { return filled(c, constant(c.site(), 0.0, c.dtype())); });
  rules.add({"ones", "ones_like", "new_ones"}, [](Call& c) { return filled(c, constant(c.site(), 1.0, c.dtype())); });
  rules.add({"full", "full_like", "new_full", "fill", "scalar_tensor"},
            [](Call& c) { return filled(c, c.operand(c.spelling({"fill_value", "value", "s"}), c.dtype())); });
  rules.add({"arange"}, arange);
  rules.add({"linspace"}, [](Call& c) { return evenly_spaced(c, c.dtype()); });
  rules.add({"logspace"}, [](Call& c) {
    return map(Op::pow, {c.real("base"), evenly_spaced(c, c.on_gpu() ? c.dtype() : DType::float64)});
  });
  rules.add({"eye"}, [](Call& c) {
    c.ignore({"n", "m"});
    return eq(diagonal_offsets(c), 0);
  });
  rules.add({"tril"},
            [](Call& c) { return where(diagonal_offsets(c) <= c.operand("diagonal", DType::int64), c.tensor(), 0); });
  rules.add({"triu"},
            [](Call& c) { return where(diagonal_offsets(c) >= c.operand("diagonal", DType::int64), c.tensor(), 0); });

  rules.add({"clone", "_to_copy", "lift_fresh_copy"}, [](Call& c) { return c.tensor(); });
  rules.add({"convert_element_type"}, [](Call& c) { return c.tensor("a"); });
  rules.add({"copy"}, [](Call& c) { return filled(c, c.tensor("src")); });
}

}  // namespace axfuse
