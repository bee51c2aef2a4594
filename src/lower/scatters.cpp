// Operators that write or combine by index.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

/// Enough to repay a thread's copy of the destination.
constexpr double many_sources = 64 * 1024;

Tensor scatter_reduce(const Tensor& base, const Selection& selection, const Tensor& values, const std::string& name,
                      bool include_self) {
  const Op combiner = combiner_named(name);
  const double sources = estimate(selection.shape);
  const bool is_crowded = sources >= std::max(2 * estimate(base.shape()), many_sources);
  if (is_crowded && is_half(base.dtype()) && (combiner == Op::min || combiner == Op::max)) {
    // The result is the same, and threads can then work on copies of their own.
    return scatter_reduce(base.to(DType::float32), selection, values.to(DType::float32), name, include_self)
        .to(base.dtype());
  }
  if (include_self && name != "mean") return scatter(base, selection, values, combiner);
  const Tensor arrivals = count_arrivals(base.shape(), selection);
  if (name != "mean" && (arrivals.shape() == base.shape() ? !is_crowded : sources < estimate(base.shape()))) {
    // Clearing the named elements is then cheaper than counting.
    return scatter(scatter(base, selection, base.like(identity(combiner, base.dtype())), std::nullopt), selection,
                   values, combiner);
  }
  const Tensor start = include_self ? base : base.like(identity(combiner, base.dtype())).expand(base.shape());
  Tensor combined = scatter(start, selection, values, combiner);
  if (name == "mean") {
    only_if(base.dtype() != DType::boolean, "bool has no mean");
    const DType type = arithmetic_type(base.dtype());
    // PyTorch counts in the tensor's own type.
    const Tensor count = (include_self ? arrivals + 1 : arrivals).to(base.dtype()).to(type);
    const Tensor divisor = where(eq(count, 0), 1, count);
    combined = (is_float(type) ? combined.to(type) / divisor : floor_divide(combined, divisor)).to(base.dtype());
  }
  return include_self ? combined : where(arrivals > 0, combined, base);
}

/// On the GPU, PyTorch sorts these sources and adds 16-bit floats in float32.
Tensor sum_sorted(Call& call, const Tensor& base, const Selection& selection, const Tensor& values) {
  const DType type = call.on_gpu() ? arithmetic_type(base.dtype()) : base.dtype();
  return scatter(base.to(type), selection, values.to(type), Op::add);
}

Tensor scatter_elements(Call& call) {
  const Tensor self = at_least_1d(call.tensor());
  const int axis = call.axis("dim", self.rank());
  const Tensor index = at_least_1d(call.tensor("index"));
  const std::string reduce = call.op() == "scatter_add" ? "sum" : call.string("reduce");
  const bool include_self = !call.has("include_self") || call.flag("include_self");
  Tensor values = call.has("src") ? at_least_1d(call.tensor("src")) : call.operand("value", self.dtype());
  only_if(values.dtype() == self.dtype(), "the source has another type");
  if (index.is_empty()) return self;
  const Selection selection = select_elements(call, self.shape(), axis, index);
  if (call.has("src")) {
    only_if(values.rank() == index.rank(), "the source has another rank");
    for (int k = 0; k < index.rank(); ++k)
      call.expect_at_most(index.size(k), values.size(k), "the source is too small");
    values = values.view(identity_map(index.rank()), index.shape());
  }
  if (reduce.empty()) return scatter(self, selection, values, std::nullopt);
  const DType type = arithmetic_type(self.dtype());
  return scatter_reduce(self.to(type), selection, values.to(type), reduce, include_self);
}

/// The parts that `index_add`, `index_copy`, `index_fill` and `index_reduce` share.
struct Slices {
  Tensor self;
  Selection selection;

  Slices(Call& call, IndexRule rule) : self(at_least_1d(call.tensor())) {
    only_if(call.tensor("index").rank() <= 1, "the index is not a vector");
    selection = select_slices(call, self.shape(), call.axis("dim", self.rank()), call.tensor("index"), rule);
  }

  [[nodiscard]] Tensor source(Call& call) const {
    const Tensor values = at_least_1d(call.tensor("source"));
    const auto same = [](const Size& a, const Size& b) { return a == b || !a.is_static() || !b.is_static(); };
    only_if(values.dtype() == self.dtype() && std::ranges::equal(values.shape(), selection.shape, same),
            "the source does not match the index");
    return values;
  }
};

Tensor index_add(Call& call) {
  // PyTorch hands matrices to `scatter_add`, which raises another exception and accumulates 16-bit floats wider.
  const int rank = call.tensor().rank();
  const int axis = call.axis("dim", rank);
  const bool unscaled = call.static_number("alpha") == 1;
  const bool as_scatter_add =
      rank > 1 && (axis == 0 || axis == rank - 1) && unscaled && call.tensor("index").dtype() == DType::int64;
  const Slices slices(call, {as_scatter_add ? ErrorKind::runtime : ErrorKind::index});
  Tensor values = slices.source(call);
  if (!unscaled) values = values.to(arithmetic_type(call.dtype())) * call.input("alpha");
  const DType type = as_scatter_add ? arithmetic_type(call.dtype()) : call.dtype();
  return scatter(slices.self.to(type), slices.selection, values.to(type), Op::add);
}

/// The gradient of upsampling by whole factors is a sum over blocks.
std::optional<Tensor> sum_of_blocks(Call& call) {
  const Tensor self = call.tensor();
  const std::vector<Tensor> lines = grid_lines(call);
  const int first = self.rank() - length(lines);
  Shape whole = self.shape();
  Shape blocks(whole.begin(), whole.begin() + first);
  std::vector<int> within;
  for (int axis = first; axis < self.rank(); ++axis) {
    const std::optional<int64_t> repeats = repeats_in(lines[axis - first], self.size(axis));
    if (!repeats) return std::nullopt;
    whole[axis] *= *repeats;
    blocks.insert(blocks.end(), {self.size(axis), *repeats});
    within.push_back(length(blocks) - 1);
  }
  if (lines.empty() || call.tensor("values").shape() != whole || !is_float(self.dtype())) return std::nullopt;
  return call.input() + call.input("values").reshape(blocks).sum(within).squeeze(within);
}

/// The gradient of other upsampling goes back one axis at a time, so that whole rows are added at once.
std::optional<Tensor> sum_along_each_axis(Call& call) {
  const std::vector<Tensor> lines = grid_lines(call);
  const Tensor self = call.tensor();
  Tensor sums = call.input("values");
  const int first = self.rank() - length(lines);
  Shape whole = self.shape();
  for (int axis = first; axis < self.rank(); ++axis) whole[axis] = product(lines[axis - first].shape());
  if (lines.empty() || !is_for_cpu(self) || call.op() != "_unsafe_index_put" || sums.shape() != whole ||
      !is_float(self.dtype()) || !provably_le(self.size(first), whole[first]))
    return std::nullopt;
  for (int axis = first; axis < self.rank(); ++axis) {
    const Tensor line = checked_index(call, lines[axis - first], axis, self.size(axis), {ErrorKind::index, true});
    // Along the axis that is innermost in memory, they are rows only after a transpose.
    const int along = axis == self.rank() - 1 && !sums.seems_innermost(1) ? axis - 1 : axis;
    if (along != axis) sums = row_major(sums.move_axis(axis, along));
    const Tensor zeros = sums.like(0.0).expand(with_size(sums.shape(), along, self.size(axis)));
    const Selection rows = along_one_axis(along, line.along(along, self.rank()), true, sums.shape());
    sums = scatter(zeros, rows, sums, Op::add).move_axis(along, axis);
  }
  return call.input() + sums;
}

Tensor index_put(Call& call) {
  const Tensor self = call.tensor();
  const Tensor values = call.tensor("values");
  const bool accumulate = call.flag("accumulate");
  only_if(values.dtype() == self.dtype(), "the values have another type");
  const auto indices = call.optional_tensors("indices");
  const std::optional<Tensor> last = indices.empty() ? std::nullopt : indices.back();
  const bool alone = std::ranges::count_if(indices, [](const auto& index) { return index.has_value(); }) == 1;
  if (last && alone && last->dtype() == DType::boolean && product(values.shape()) == 1) {
    Shape aligned = last->shape();
    const Shape whole = self.shape();
    only_if(length(indices) - 1 + last->rank() <= self.rank(), "the mask has too many axes");
    only_if(std::equal(aligned.begin(), aligned.end(), whole.begin() + length(indices) - 1),
            "the mask may have another shape");
    aligned.resize(self.rank() - length(indices) + 1, 1);
    const Tensor value = values.reshape({});
    const Tensor sum = (call.input() + value.to(arithmetic_type(self.dtype()))).to(self.dtype());
    return where(last->reshape(aligned), accumulate ? sum : value, self);
  }
  for (const auto resample : {sum_of_blocks, sum_along_each_axis}) {
    if (const std::optional<Tensor> sum = accumulate && !is_half(self.dtype()) ? resample(call) : std::nullopt)
      return *sum;
  }
  const auto [flat, shape] = select_advanced(call, self.shape());
  for (int k = 1; k <= values.rank(); ++k) {
    const Size size = values.size(values.rank() - k);
    only_if(size == 1 || (k <= length(shape) && size == shape[shape.size() - k]), "the values may not broadcast");
  }
  const Tensor spread = values.squeeze(count_to(std::max(values.rank() - length(shape), 0))).expand(shape);
  const Tensor sources = spread.reshape(flat.shape);
  return accumulate ? sum_sorted(call, self, flat, sources) : scatter(self, flat, sources, std::nullopt);
}

Tensor embedding_backward(Call& call) {
  call.ignore({"num_weights"});
  const Selection rows = select_slices(call, call.shape(), 0, call.tensor("indices"), {});
  Tensor grad = call.tensor("grad_output").reshape(rows.shape);
  if (call.flag("scale_grad_by_freq")) {
    const DType type = arithmetic_type(grad.dtype());
    const Tensor frequency = gather(count_arrivals(call.shape(), rows).expand(call.shape()), rows);
    grad = (grad.to(type) * (1 / frequency.to(type))).to(grad.dtype());
  }
  if (call.static_number("padding_idx") != -1) {
    grad = where(eq(rows.indices[0], call.operand("padding_idx", DType::int64)), 0, grad);
  }
  return sum_sorted(call, grad.like(0.0).expand(call.shape()), rows, grad);
}

/// Elements outside the range are counted in a bin of their own, which is then cut off.
Tensor histogram(Call& call) {
  const Tensor x = call.input().along(0, 1);
  const double low = as_double(convert(call.real("min"), x.dtype()));
  const double high = as_double(convert(call.real("max"), x.dtype()));
  const int64_t bins = call.integer("bins");
  only_if(is_for_cpu(x) && !is_half(call.dtype()), "only the CPU's wide floats");
  only_if(low < high && bins > 0 && bins < INT32_MAX &&
              (high - low) * static_cast<double>(bins) < largest_finite(x.dtype()),
          "the range depends on the data, or is not finite");
  const auto outside = static_cast<double>(bins);
  const Tensor position = (x - low) * outside / (x.like(high) - low);
  const Tensor bin = where((x >= low) & (x <= high), minimum(position.to(DType::int32), outside - 1), outside);
  return count_arrivals({bins + 1}, along_one_axis(0, bin.to(DType::int64), false, x.shape())).slice(0, 0, bins);
}

}  // namespace

void add_scatter_rules(Rules& rules) {
  rules.add({"scatter", "scatter_add", "scatter_reduce"}, scatter_elements);
  rules.add({"index_add"}, index_add);
  rules.add({"index_copy"}, [](Call& c) {
    const Slices slices(c, {});
    return scatter(slices.self, slices.selection, slices.source(c), std::nullopt);
  });
  rules.add({"index_fill"}, [](Call& c) {
    const Slices slices(c, {ErrorKind::index, true});
    return scatter(slices.self, slices.selection, c.fill_value(), std::nullopt);
  });
  rules.add({"index_reduce"}, [](Call& c) {
    const Slices slices(c, {});
    only_if(c.string("reduce") != "sum", "the reduction is unknown");
    return scatter_reduce(slices.self, slices.selection, slices.source(c), c.string("reduce"), c.flag("include_self"));
  });
  rules.add({"index_put", "_unsafe_index_put"}, index_put);
  rules.add({"put"}, [](Call& c) {
    const Tensor flat = c.tensor().along(0, 1);
    const Tensor source = c.tensor("source").along(0, 1);
    const Selection places = select_slices(c, flat.shape(), 0, c.tensor("index"), {ErrorKind::index, true});
    only_if(
        source.dtype() == flat.dtype() && source.shape() == places.shape && c.tensor("index").dtype() == DType::int64,
        "the source or the index does not fit");
    return scatter(flat, places, source, c.flag("accumulate") ? std::optional(Op::add) : std::nullopt)
        .reshape(c.shape());
  });
  rules.add_real({"histc"}, histogram);
  rules.add({"embedding_dense_backward"}, embedding_backward);
}

}  // namespace axfuse
