// Attention, as two products around a softmax. Fusion runs them tile by tile, so the scores never leave the cache.

#include "ir/support.h"
#include "lower/contraction.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

/// Past this many keys, PyTorch's causal kernel skips the blocks that are masked throughout, and ours does not.
constexpr int64_t causal_keys_limit = 512;

/// `query` is `[batch, heads, group, rows, terms]`, where a group of query heads shares one head of `shared`.
Tensor times_shared(const Tensor& query, const Tensor& shared) {
  if (reads_in_place(query.size(2) * query.size(3), shared))
    return elementwise_matrix_product(query, shared.unsqueeze(2));
  return contract(query.unsqueeze(5), in_panels(shared, 2).unsqueeze(2).unsqueeze(2), {4}, shared.size(3));
}

Tensor attention(Call& call) {
  const Tensor query = call.tensor("query");
  const Tensor key = call.tensor("key");
  const Tensor value = call.tensor("value");
  only_if(call.real("dropout_p") == 0 && !call.wants(1), "it trains");
  only_if(query.rank() == 4 && !query.is_empty() && !key.is_empty(), "a factor is empty");
  only_if(key.dtype() == query.dtype() && value.dtype() == query.dtype(), "the types differ");
  const std::optional<Size> group = exact_div(query.size(1), key.size(1));
  only_if(group && key.size(1) == value.size(1) && key.size(0) == query.size(0), "the heads do not pair up");
  const bool is_causal = call.flag("is_causal");
  only_if_generated(call, query.dtype(), query.size(2) * *group, !is_causal || key.size(2).hint() <= causal_keys_limit);

  const Shape scores_shape = with_size(query.shape(), 3, key.size(2));
  const auto by_group = [&](const Tensor& x) {
    return x.reshape({x.size(0), key.size(1), *group, x.size(2), x.size(3)});
  };
  const DType type = arithmetic_type(query.dtype());
  const Tensor scale = call.has("scale") ? call.operand("scale", type)
                                         : (1 / sqrt(scalar(call.site(), query.size(3), DType::float64))).to(type);
  Tensor scores = times_shared(by_group(query), key.move_axis(2, 3)) * scale;
  if (is_causal) {
    const auto position = [&](int axis) { return positions(call.site(), scores.shape(), axis).to(DType::int32); };
    scores = where(position(4) <= position(3), scores, -infinity);
  }
  if (call.has("attn_mask")) {
    only_if(is_float(call.tensor("attn_mask").dtype()), "the mask is not additive");
    scores = scores + by_group(call.operand("attn_mask", type).expand(scores_shape));
  }
  // A row that is masked throughout gives zeros, as in PyTorch.
  const Tensor top = scores.reduce(Op::max, {4});
  const Tensor weights = exp_of_shifted(scores - where(eq(top, -infinity), 0, top));
  const Tensor total = weights.sum({4});
  return (times_shared(weights, value) * (1 / where(eq(total, 0), 1, total))).reshape(call.shape());
}

}  // namespace

void add_attention_rules(Rules& rules) { rules.add({"_scaled_dot_product_flash_attention_for_cpu"}, attention); }

}  // namespace axfuse
