// Running reductions, and operators that count their way along an axis.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

Tensor running(Call& call, const Tensor& x, Op op, int axis) {
  // One warp scans a row. PyTorch spreads a long one over the device.
  constexpr int64_t warp_row = 4096;
  constexpr double many_rows = 64;
  only_if(!call.on_gpu() || provably_le(x.size(axis), warp_row) || estimate(with_size(x.shape(), axis, 1)) >= many_rows,
          "PyTorch scans a few long rows faster");
  return x.derive(Scan{op, axis}, {x.id()}, x.dtype(), x.shape());
}

Tensor accumulate(Call& call, Op op) {
  // PyTorch's CPU kernels run float32 in float64, and 16-bit floats in float32.
  const bool widen = call.dtype() == DType::float32 && !call.on_gpu();
  const Tensor x = at_least_1d(widen ? call.input().to(DType::float64) : call.input());
  return running(call, x, op, call.axis("dim", x.rank()));
}

/// The extreme so far, and the last position that has it. A NaN is the extreme.
Outputs running_extreme(Call& call, Op op) {
  const Tensor x = at_least_1d(call.widened());
  const int axis = call.axis("dim", x.rank());
  const Tensor best = running(call, x, op, axis);
  return {best,
          running(call, where(eq(x, best) | is_nan(x), positions(call.site(), x.shape(), axis), 0), Op::max, axis)};
}

Tensor masked_scatter(Call& call) {
  const Tensor source = call.tensor("source").along(0, 1);
  only_if(call.tensor("mask").dtype() == DType::boolean && source.dtype() == call.dtype(), "the types do not fit");
  only_if(provably_le(1, source.size(0)), "the source may be empty");
  const Tensor mask = call.tensor("mask").expand(call.shape()).along(0, 1);
  const Tensor taken = running(call, mask.to(DType::int64), Op::add, 0);
  call.check(taken > scalar(call.site(), source.size(0), DType::int64),
             "the source has fewer elements than the mask has ones");
  const Tensor values = gather(source, along_one_axis(0, taken - 1, false, mask.shape()));
  return where(mask.reshape(call.shape()), values.reshape(call.shape()), call.tensor());
}

Tensor segment_reduce(Call& call) {
  const Tensor data = call.input("data");
  const bool by_offsets = call.has("offsets");
  const std::string_view name = by_offsets ? "offsets" : "lengths";
  only_if(info(call.tensor(name).dtype()).category == Category::integer, "the segments are not given as integers");
  const Tensor given = call.operand(name, DType::int64);
  const int axis = call.axis("axis", data.rank());
  only_if(axis == given.rank() - 1 && provably_le(1, product(data.shape())) && provably_le(1, product(call.shape())),
          "the segments do not fit the data, or there may be none");
  const Size count = call.shape()[axis];
  const Shape shape = data.shape();
  call.expect_equal(with_size(given.shape(), axis, 0), with_size({shape.begin(), shape.begin() + axis + 1}, axis, 0),
                    "the segments do not fit the data");
  const Tensor rows = scalar(call.site(), data.size(axis), DType::int64);
  const Tensor ends = by_offsets ? given.slice(axis, 1, count) : running(call, given, Op::add, axis);
  const Tensor starts = by_offsets ? given.slice(axis, 0, count) : ends - given;
  if (!call.flag("unsafe") && !by_offsets) {
    call.check(given < 0, "lengths contains negative value!");
    call.check(ne(ends.slice(axis, count - 1, 1), rows), "the lengths must add up to the size of the data");
  }

  // The leading axes follow each other as one list of rows.
  Shape steps = contiguous_strides(with_size(starts.shape(), axis, data.size(axis)));
  steps.back() = 0;
  const Tensor first = (clamp(starts, 0, rows) + iota(call.site(), {0, steps}, starts.shape())).along(0, 1);
  const Tensor lengths = maximum(clamp(ends, 0, rows) - clamp(starts, 0, rows), 0).along(0, 1);
  const Size width = product({shape.begin() + axis + 1, shape.end()});
  const Tensor flat = data.reshape({product({shape.begin(), shape.begin() + axis + 1}), width});

  const std::string reduce = call.string("reduce");
  const Op op = combiner_named(reduce == "max" || reduce == "min" ? "a" + reduce : reduce);
  Tensor total = flat.derive(Segments{op}, {flat.id(), first.id(), lengths.id()}, flat.dtype(), {first.size(0), width});
  if (call.has("initial")) total = map(op, {call.input("initial"), total});
  if (reduce == "mean") total = total / maximum(lengths, call.has("initial") ? 1 : 0).to(total.dtype()).unsqueeze(1);
  return total.reshape(call.shape());
}

}  // namespace

void add_scan_rules(Rules& rules) {
  rules.add({"cumsum"}, [](Call& c) { return accumulate(c, Op::add); });
  rules.add({"cumprod"}, [](Call& c) { return accumulate(c, Op::mul); });
  rules.add({"cummax"}, [](Call& c) { return running_extreme(c, Op::max); });
  rules.add({"cummin"}, [](Call& c) { return running_extreme(c, Op::min); });
  rules.add({"masked_scatter"}, masked_scatter);
  rules.add_real({"segment_reduce"}, segment_reduce);
}

}  // namespace axfuse
