#include "lower/formulas.h"

#include "ir/support.h"

namespace axfuse {

Tensor multiply_add(const Operand& a, const Operand& b, const Tensor& c) {
  return is_float(c.dtype()) ? map(Op::fma, {a, b, c}) : a * b + c;
}

Tensor polynomial(const Coefficients& coefficients, const Tensor& x) {
  Tensor total = x.like(coefficients.back());
  for (int k = length(coefficients) - 2; k >= 0; --k) total = multiply_add(total, x, x.like(coefficients[k]));
  return total;
}

Tensor whole_power(const Tensor& x, int64_t exponent) {
  if (exponent == 0) return x.like(1.0).expand(x.shape());
  if (exponent == 1) return x;
  const Tensor root = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

Tensor shift_for_exp(const Tensor& x, const std::vector<int>& axes) {
  return (is_for_cpu(x) ? map(Op::above, {-infinity, x}) : x).reduce(Op::max, axes);
}

Softmax softmax(const Tensor& x, const std::vector<int>& axes, bool spares_masked_rows) {
  const auto spared = [&](const Tensor& value, double if_masked, double instead) {
    return spares_masked_rows ? where(eq(value, if_masked), instead, value) : value;
  };
  const Tensor shifted = x - spared(shift_for_exp(x, axes), -infinity, 0);
  // Knowing that none is positive, the CPU takes fewer steps.
  const Tensor weights = exp(is_for_cpu(x) ? map(Op::below, {shifted, 0}) : shifted);
  return {shifted, weights, spared(weights.sum(axes), 0, 1)};
}

Tensor sigmoid(const Tensor& x) { return 1 / (1 + exp(-x)); }

Tensor sign(const Tensor& x) { return x.dtype() == DType::boolean ? x : (x > 0).to(x.dtype()) - (x < 0).to(x.dtype()); }

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) { return minimum(maximum(x, low), high); }

Tensor floor_divide(const Tensor& a, const Tensor& b) {
  const Tensor remainder = is_float(a.dtype()) ? map(Op::rem, {a, b}) : a - a / b * b;
  const Tensor rounded_up = ne(remainder, 0) & ne(remainder < 0, b < 0);
  if (!is_float(a.dtype())) return a / b - rounded_up.to(a.dtype());
  // Dividing the exact multiple of b keeps the result consistent with the remainder, unlike floor(a / b).
  const Tensor quotient = (a - remainder) / b - rounded_up.to(a.dtype());
  const Tensor lower = map(Op::floor, {quotient});
  const Tensor nearest = where(quotient - lower > 0.5, lower + 1, lower);
  return where(eq(b, 0), a / b, where(eq(quotient, 0), map(Op::copysign, {0.0, a / b}), nearest));
}

Op combiner_named(const std::string& name) {
  if (name == "sum" || name == "add" || name == "mean") return Op::add;
  if (name == "prod" || name == "multiply") return Op::mul;
  only_if(name == "amax" || name == "amin", "the reduction is unknown");
  return name == "amax" ? Op::max : Op::min;
}

Size count_of(const Tensor& x, const std::vector<int>& axes) {
  return product(transformed(axes, [&](int axis) { return x.size(axis); }));
}

Tensor mean(const Tensor& x, const std::vector<int>& axes) {
  return x.sum(axes) / scalar(x.site(), count_of(x, axes), x.dtype());
}

Moments moments(const Tensor& x, const std::vector<int>& axes) {
  const Tensor center = mean(x, axes);
  const Tensor deviation = x - center;
  return {center, (deviation * deviation).sum(axes)};
}

Moments precise_moments(const Tensor& x, const std::vector<int>& axes) {
  const Tensor wide = x.to(x.site().graph->widest_float);
  if (x.dtype() == wide.dtype() || !provably_le(1, count_of(x, axes))) return moments(wide, axes);
  // One pass: deviations from one of the samples cancel by at most the sample count, which float64 has room for.
  Tensor sample = x;
  for (const int axis : axes) sample = sample.slice(axis, 0, 1);
  Tensor shift = where(abs(sample) < infinity, sample, 0).to(DType::float64);
  // Both sums then share one subtraction.
  if (!is_for_gpu(x)) shift = shift.derive(Materialize{}, {shift.id()}, shift.dtype(), shift.shape());
  const Tensor deviation = wide - shift;
  const Tensor total = deviation.sum(axes);
  const Tensor offset = total / scalar(x.site(), count_of(x, axes), DType::float64);
  return {shift + offset, maximum((deviation * deviation).sum(axes) - total * offset, 0)};
}

Tensor row_major(const Tensor& x) { return x.derive(Materialize{std::nullopt, true}, {x.id()}, x.dtype(), x.shape()); }

Tensor compact(Tensor x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.is_uniform_along(axis)) x = x.slice(axis, 0, min(x.size(axis), 1));
  }
  return x;
}

Tensor with_borders(const Tensor& x, int axis, const Size& before, const Size& after, Literal fill) {
  const auto border = [&](const Size& width) { return x.like(fill).expand(with_size(x.shape(), axis, width)); };
  return concat({border(before), x, border(after)}, axis);
}

Size from_front(const Size& position, const Size& size) { return position - max(min(position, 0), -1) * size; }

IndexMap window_map(int rank, int axis, const Size& stride, const Size& dilation) {
  IndexMap map = identity_map(rank + 1);
  map.pop_back();
  map[axis].steps[axis] = stride;
  map[axis].steps.back() = dilation;
  return map;
}

Region slice_region(Call& call, const Shape& base) {
  const int axis = call.axis("dim", length(base));
  const Size& size = base.at(axis);
  const auto border = [&](std::string_view name, const Size& otherwise) {
    // Python's open ends arrive as the extreme integers.
    if (!call.has(name) || call.static_number(name).value_or(0) > 0x1p62) return call.has(name) ? size : otherwise;
    return call.static_number(name).value_or(0) < -0x1p62 ? 0 : max(from_front(call.size(name), size), 0);
  };
  const Size start = border("start", 0);
  const Size step = call.size("step");
  call.expect_at_most(1, step, "the step is not positive");
  Region region{identity_map(length(base)),
                with_size(base, axis, ceil_div(max(min(border("end", size), size) - start, 0), step))};
  region.map[axis].offset = start;
  region.map[axis].steps[axis] = step;
  return region;
}

Region select_region(Call& call, const Shape& base) {
  const int axis = call.axis("dim", length(base));
  const Size position = from_front(call.size("index"), base.at(axis));
  call.expect_at_most(0, position, "the index is out of bounds", ErrorKind::index);
  call.expect_at_most(position + 1, base[axis], "the index is out of bounds", ErrorKind::index);
  Region region{identity_map(length(base) - 1), base};
  region.map.insert(region.map.begin() + axis, Affine{position, Shape(base.size() - 1, 0)});
  region.shape.erase(region.shape.begin() + axis);
  return region;
}

Region diagonal_region(Call& call, const Shape& base) {
  const int rank = length(base);
  const int row = call.axis("dim1", rank);
  const int column = call.axis("dim2", rank);
  only_if(row != column, "the two axes are the same");
  const Size offset = call.size("offset");
  Region region{IndexMap(rank, Affine{0, Shape(rank - 1, 0)}), {}};
  for (int axis = 0; axis < rank; ++axis) {
    const bool on_diagonal = axis == row || axis == column;
    region.map[axis].steps[on_diagonal ? rank - 2 : length(region.shape)] = 1;
    if (!on_diagonal) region.shape.push_back(base[axis]);
  }
  region.map[row].offset = max(-offset, 0);
  region.map[column].offset = max(offset, 0);
  region.shape.push_back(max(min(base[row] - max(-offset, 0), base[column] - max(offset, 0)), 0));
  return region;
}

}  // namespace axfuse
