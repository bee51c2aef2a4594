// Operators that read by index.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

Tensor gather_rule(Call& call) {
  call.ignore({"sparse_grad"});
  const Tensor x = at_least_1d(call.tensor());
  const int axis = call.axis("dim", x.rank());
  const Tensor index = at_least_1d(call.tensor("index"));
  if (index.is_empty()) return x.like(0.0).expand(call.shape());
  return gather(x, select_elements(call, x.shape(), axis, index));
}

Tensor index_select(Call& call) {
  const Tensor x = at_least_1d(call.tensor());
  const int axis = call.axis("dim", x.rank());
  only_if(call.tensor("index").rank() <= 1, "the index is not a vector");
  // PyTorch's kernel for axis 1 raises another exception than its general one.
  const IndexRule rule{axis == 1 ? ErrorKind::runtime : ErrorKind::index};
  return gather(x, select_slices(call, x.shape(), axis, call.tensor("index"), rule));
}

Tensor embedding(Call& call) {
  call.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
  const Tensor weight = call.tensor("weight");
  return gather(weight, select_slices(call, weight.shape(), 0, call.tensor("indices"), {})).reshape(call.shape());
}

Tensor take(Call& call) {
  const Tensor flat = call.tensor().along(0, 1);
  return gather(flat, select_slices(call, flat.shape(), 0, call.tensor("index"), {ErrorKind::index, true}));
}

/// Indexing of the last axes by a grid, as in resampling, is one gather for each axis. What is computed from whole
/// rows can then be shared among the rows that repeat.
std::optional<Tensor> index_by_grid(Call& call) {
  Tensor x = call.tensor();
  std::vector<Tensor> lines = grid_lines(call);
  if (lines.empty()) return std::nullopt;
  const int first = x.rank() - length(lines);
  const auto repeats =
      transformed(count_to(length(lines)), [&](int k) { return repeats_in(lines[k], x.size(first + k)); });
  // With channels last, each index already serves whole vectors.
  if (first > 0 && x.seems_innermost(first - 1) && contains(repeats, std::optional<int64_t>())) return std::nullopt;
  for (int k = 0; k < length(lines); ++k) {
    if (!repeats[k]) lines[k] = checked_index(call, lines[k], first + k, x.size(first + k), {ErrorKind::index, true});
  }
  for (int axis = x.rank() - 1; axis >= first; --axis) {
    const Tensor line = lines[axis - first].along(axis, x.rank());
    const Shape shape = with_size(x.shape(), axis, line.size(axis));
    if (const std::optional<int64_t> times = repeats[axis - first]) {
      const Tensor single = x.unsqueeze(axis + 1);
      x = single.expand(with_size(single.shape(), axis + 1, *times)).reshape(shape);
    } else {
      x = gather(x, along_one_axis(axis, line, true, shape));
    }
  }
  return x;
}

Tensor advanced_index(Call& call) {
  if (const std::optional<Tensor> resampled = index_by_grid(call)) return *resampled;
  return gather(call.tensor(), select_advanced(call, call.tensor().shape()).flat).reshape(call.shape());
}

/// A binary search in every lane at once, one gather for each bit of the position.
Tensor search(Call& call, std::string_view sorted_name) {
  const DType type = call.common_type(sorted_name, "self");
  const Tensor sorted = call.operand(sorted_name, type).to(arithmetic_type(type));
  const Tensor values = call.operand("self", type).to(arithmetic_type(type));
  const bool right = call.flag("right") || call.string("side") == "right";
  only_if(!call.has("side") || call.string("side") == (right ? "right" : "left"), "the side is unknown");
  call.ignore({"out_int32"});
  only_if(sorted.rank() > 0 && (sorted.rank() == 1 || sorted.rank() == values.rank()), "the ranks differ");
  const int axis = sorted.rank() - 1;
  only_if(sorted.size(axis).is_static(), "the number of steps is not known in advance");
  const Tensor targets = sorted.rank() == 1 ? values.along(0, 1) : values;

  Tensor low = constant(call.site(), 0.0, DType::int64, targets.shape());
  for (int64_t count = sorted.size(axis).constant(); count > 0; count /= 2) {
    const Tensor probe = gather(sorted, along_one_axis(axis, low + low.like(count / 2), false, targets.shape()));
    low = where(~(right ? probe > targets : probe >= targets), low + low.like(count - count / 2), low);
  }
  return low.reshape(call.shape());
}

}  // namespace

void add_gather_rules(Rules& rules) {
  rules.add({"gather"}, gather_rule);
  rules.add({"index_select"}, index_select);
  rules.add({"embedding"}, embedding);
  rules.add({"take"}, take);
  rules.add({"bucketize"}, [](Call& c) { return search(c, "boundaries"); });
  rules.add({"searchsorted"}, [](Call& c) { return search(c, "sorted_sequence"); });
  rules.add({"index", "_unsafe_index"}, advanced_index);
}

}  // namespace axfuse
