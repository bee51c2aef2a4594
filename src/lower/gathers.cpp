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
  const IndexRule rule{axis == 1 || x.size(axis) == 0 ? ErrorKind::runtime : ErrorKind::index};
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

}  // namespace

void add_gather_rules(Rules& rules) {
  rules.add({"gather"}, gather_rule);
  rules.add({"index_select"}, index_select);
  rules.add({"embedding"}, embedding);
  rules.add({"take"}, take);
  rules.add({"index", "_unsafe_index"},
            [](Call& c) { return gather(c.tensor(), select_advanced(c, c.tensor().shape()).flat).reshape(c.shape()); });
}

}  // namespace axfuse
