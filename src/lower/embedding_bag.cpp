// `embedding_bag`: a gather of rows, combined bag by bag.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

enum class Mode : uint8_t { sum, mean, max };

/// Of PyTorch's kernels, only the fastest for the CPU stops the last bag at a closing offset short of the indices.
bool stops_at_closing_offset(Call& call, Mode mode) {
  return mode != Mode::max && !call.on_gpu() && call.dtype() != DType::float64 && call.integer("padding_idx") < 0 &&
         !call.flag("has_gaps");
}

/// Which indices belong to which bag.
class Bags {
 public:
  Bags(Call& call, const Size& count, Mode mode) : count_(count) {
    const Size total = call.tensor("indices").size(0);
    const Tensor offsets = call.operand("offsets", DType::int64);
    only_if(provably_le(1, count) && total != 0, "there may be no bags, or there are no indices");
    if (const std::optional<Affine> even = offsets.as_iota();
        even && even->offset == 0 && even->steps[0] * count == total) {
      length_ = even->steps[0];
      return;
    }
    const Tensor end = scalar(call.site(), total, DType::int64).reshape({1});
    const Tensor starts = offsets.slice(0, 0, count);
    const Tensor to_the_end = concat({offsets.slice(0, 1, count - 1), end}, 0);
    const Tensor ends =
        offsets.size(0) != count && stops_at_closing_offset(call, mode) ? offsets.slice(0, 1, count) : to_the_end;
    call.check(ne(starts.slice(0, 0, 1), 0), "offsets[0] has to be 0");
    call.check((starts > ends) | (ends > end), "offsets must not decrease, nor exceed the number of indices");
    const auto counts = [&](const Tensor& until) { return (clamp(until, 0, end) - clamp(starts, 0, end)).id(); };
    ranges_ = {starts.id(), counts(ends)};
    sizes_ = counts(to_the_end);
  }

  /// `rows`, one for each index, combined into one for each bag.
  [[nodiscard]] Tensor combine(const Tensor& rows, Op op) const {
    if (ranges_.empty()) return rows.reshape({count_, length_, rows.size(1)}).reduce(op, {1}).squeeze({1});
    return rows.derive(Segments{op}, {rows.id(), ranges_[0], ranges_[1]}, rows.dtype(), {count_, rows.size(1)});
  }

  /// The first row of each bag.
  [[nodiscard]] Tensor first(const Tensor& rows) const {
    if (ranges_.empty()) return rows.slice(0, 0, count_, length_);
    return gather(rows, along_one_axis(0, Tensor(rows.site(), ranges_[0]).unsqueeze(1), false, {count_, rows.size(1)}));
  }

  [[nodiscard]] Tensor sizes(Site site, DType dtype) const {
    return ranges_.empty() ? scalar(site, length_, dtype) : Tensor(site, sizes_).to(dtype).unsqueeze(1);
  }

 private:
  Size count_;
  Size length_;                 ///< of every bag, if they are evidently all alike
  std::vector<NodeId> ranges_;  ///< otherwise their starts and sizes
  NodeId sizes_ = -1;           ///< what a mean divides by
};

Outputs embedding_bag(Call& call) {
  call.ignore({"scale_grad_by_freq", "sparse", "include_last_offset", "has_gaps"});
  only_if(!call.wants(1) && !call.wants(2) && !call.wants(3), "PyTorch's backward needs its own bookkeeping");
  const Tensor table = call.input("weight");
  const Tensor indices = call.tensor("indices");
  only_if(indices.rank() == 1, "the indices are not a vector");
  const auto mode = static_cast<Mode>(call.integer("mode"));

  const Bags bags(call, call.shape()[0], mode);

  const Selection selection = select_slices(call, table.shape(), 0, indices, {ErrorKind::runtime});
  Tensor rows = gather(table, selection);
  if (call.has("per_sample_weights")) {
    only_if(call.tensor("per_sample_weights").dtype() == call.dtype(), "the weights have another type");
    rows = rows * call.input("per_sample_weights").unsqueeze(1);
  }
  Tensor sizes = bags.sizes(call.site(), table.dtype());
  if (call.integer("padding_idx") >= 0) {
    only_if(mode != Mode::max, "a bag's first row may be padding");
    const Tensor kept = ne(selection.indices[0], call.operand("padding_idx", DType::int64));
    rows = where(kept, rows, 0);
    sizes = bags.combine(kept.to(table.dtype()), Op::add);
  }
  if (mode == Mode::sum) return {bags.combine(rows, Op::add)};
  if (mode == Mode::mean) return {bags.combine(rows, Op::add) / maximum(sizes, 1)};
  // PyTorch keeps a NaN only if it comes first.
  return {where(sizes > 0, maximum(bags.first(rows), bags.combine(where(is_nan(rows), -infinity, rows), Op::max)), 0)};
}

}  // namespace

void add_embedding_bag_rules(Rules& rules) {
  rules.add_real({"_embedding_bag", "_embedding_bag_forward_only"}, embedding_bag);
}

}  // namespace axfuse
