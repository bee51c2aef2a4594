// Attention, as two products around a softmax. Fusion runs them tile by tile, so the scores never leave the cache.

#include "ir/support.h"
#include "lower/contraction.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

/// Causal attention cuts its rows into bands, each of which leaves out the keys that it masks throughout.
constexpr int64_t rows_in_band = 128;
constexpr int64_t most_bands = 8;
/// Symbolic rows are one band. Past this many keys, PyTorch's kernel then skips enough to be faster.
constexpr int64_t causal_keys_limit = 512;

/// `query` is `[batch, heads, group, rows, terms]`, where a group of query heads shares one head of `shared`.
Tensor times_shared(const Tensor& query, const Tensor& shared) {
  if (reads_in_place(query.size(2) * query.size(3), shared))
    return elementwise_matrix_product(query, shared.unsqueeze(2));
  return contract(query.unsqueeze(5), in_panels(shared, 2).unsqueeze(2).unsqueeze(2), {4}, shared.size(3));
}

/// The result for `rows` queries from number `first` on, which see only the first `keys` keys.
Tensor attend(Call& call, const Size& group, const Size& first, const Size& rows, const Size& keys) {
  const Tensor query = call.tensor("query");
  const Tensor key = call.tensor("key");
  const auto by_group = [&](const Tensor& x) {
    return x.slice(2, first, rows).reshape({x.size(0), key.size(1), group, rows, x.size(3)});
  };
  const DType type = arithmetic_type(query.dtype());
  const Tensor scale = call.has("scale") ? call.operand("scale", type)
                                         : (1 / sqrt(scalar(call.site(), query.size(3), DType::float64))).to(type);
  Tensor scores = times_shared(by_group(query), key.slice(2, 0, keys).move_axis(2, 3)) * scale;
  if (call.flag("is_causal")) {
    const auto position = [&](int axis) { return positions(call.site(), scores.shape(), axis).to(DType::int32); };
    scores = where(position(4) <= position(3) + scalar(call.site(), first, DType::int32), scores, -infinity);
  }
  if (call.has("attn_mask")) {
    only_if(is_float(call.tensor("attn_mask").dtype()), "the mask is not additive");
    const Tensor mask = call.operand("attn_mask", type).expand(with_size(query.shape(), 3, key.size(2)));
    scores = scores + by_group(mask.slice(3, 0, keys));
  }
  const Softmax parts = softmax(scores, {4}, true);
  return times_shared(parts.weights, call.tensor("value").slice(2, 0, keys)) * (1 / parts.total);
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
  const Size rows = query.size(2);
  const Size keys = key.size(2);
  const bool is_causal = call.flag("is_causal");
  const bool has_bands = is_causal && rows.is_static() && keys.is_static();
  only_if_generated(call, query.dtype(), rows * *group,
                    call.site().graph->products.units_for(query.dtype()) != ProductPolicy::Units::matrices &&
                        (!is_causal || has_bands || keys.hint() <= causal_keys_limit));
  if (!has_bands) return attend(call, *group, 0, rows, keys).reshape(call.shape());

  const int64_t step = ceil_div(rows, most_bands * rows_in_band).constant() * rows_in_band;
  std::vector<Tensor> bands;
  for (int64_t first = 0, end = 0; first < rows.constant(); first = end) {
    end = rows.constant() - first < step * 3 / 2 ? rows.constant() : first + step;
    bands.push_back(attend(call, *group, first, end - first, min(keys, end)));
  }
  return concat(bands, 3).reshape(call.shape());
}

}  // namespace

void add_attention_rules(Rules& rules) { rules.add({"_scaled_dot_product_flash_attention_for_cpu"}, attention); }

}  // namespace axfuse
