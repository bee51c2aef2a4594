// Matrix products. The smallest are elementwise work, and large ones may be left to PyTorch's BLAS.

#include "ir/support.h"
#include "lower/contraction.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

/// Up to this many terms in each sum, a product is elementwise work, such as moving points by a 4x4 matrix.
constexpr int64_t short_sum = 4;
/// Up to this many multiplications, calling BLAS takes longer than doing them.
constexpr int64_t few_products = 4096;

/// `left` is (..., m, k) and `right` is (..., k, n).
Tensor matrix_product(Call& call, const Tensor& left, const Tensor& right) {
  const int rank = left.rank();
  const Size depth = left.size(rank - 1);
  const bool is_small =
      provably_le(depth, short_sum) || provably_le(product(left.shape()) * right.size(rank - 1), few_products);
  const bool has_no_other_way =
      !is_float(left.dtype()) && call.site().graph->products.use == ProductPolicy::Use::always;
  // BLAS does not round its products. So few cost nothing in float64, where they are exact too.
  if (is_small && !provably_le(depth, short_sum) && left.dtype() == DType::float32 && is_for_cpu(left))
    return elementwise_matrix_product(left.to(DType::float64), right.to(DType::float64)).to(DType::float32);
  if (is_small || has_no_other_way) return elementwise_matrix_product(left, right);
  only_if_generated(call, left.dtype(), left.size(rank - 2), matrix_product_has_advantage(left, right));
  return generated_matrix_product(left, right);
}

/// A zero `beta` ignores `self`, NaN and all.
Tensor scale_and_add(Call& call, const Tensor& value) {
  only_if(call.static_number("alpha") != 0, "BLAS then ignores the factors, NaN and all");
  const Tensor scaled = call.static_number("alpha") == 1 ? value : value * call.parameter("alpha");
  const Tensor self = call.input();
  const std::optional<double> beta = call.static_number("beta");
  return beta == 0 ? scaled : scaled + (beta == 1 ? self : self * call.parameter("beta"));
}

Tensor factor(Call& call, std::string_view name) {
  only_if(call.tensor(name).dtype() == call.dtype() && call.dtype() != DType::boolean, "the types differ");
  return call.tensor(name);
}

Tensor widened_factor(Call& call, std::string_view name) {
  return factor(call, name).to(arithmetic_type(call.dtype()));
}

Tensor times_vector(Call& call, std::string_view matrix) {
  return matrix_product(call, factor(call, matrix), factor(call, "vec").unsqueeze(1)).squeeze({1});
}

Tensor cross(Call& call) {
  const Tensor a = widened_factor(call, "self").expand(call.shape());
  const Tensor b = widened_factor(call, "other").expand(call.shape());
  const int axis = call.axis("dim", a.rank());
  const auto term = [&](int i, int j) { return a.slice(axis, i % 3, 1) * b.slice(axis, j % 3, 1); };
  return concat(transformed(count_to(3), [&](int k) { return term(k + 1, k + 2) - term(k + 2, k + 1); }), axis);
}

}  // namespace

void add_product_rules(Rules& rules) {
  rules.add({"mm", "bmm"}, [](Call& c) { return matrix_product(c, factor(c, "self"), factor(c, "mat2")); });
  rules.add({"addmm"},
            [](Call& c) { return scale_and_add(c, matrix_product(c, factor(c, "mat1"), factor(c, "mat2"))); });
  rules.add({"baddbmm"},
            [](Call& c) { return scale_and_add(c, matrix_product(c, factor(c, "batch1"), factor(c, "batch2"))); });
  rules.add({"addbmm"}, [](Call& c) {
    return scale_and_add(c, matrix_product(c, factor(c, "batch1"), factor(c, "batch2")).sum({0}).squeeze({0}));
  });
  rules.add({"mv"}, [](Call& c) { return times_vector(c, "self"); });
  rules.add({"addmv"}, [](Call& c) { return scale_and_add(c, times_vector(c, "mat")); });
  rules.add({"addr"}, [](Call& c) {
    return scale_and_add(c, widened_factor(c, "vec1").unsqueeze(1) * widened_factor(c, "vec2"));
  });
  rules.add({"dot", "vdot"}, [](Call& c) {
    return (widened_factor(c, "self") * widened_factor(c, c.spelling({"tensor", "other"}))).sum({0});
  });
  rules.add({"linalg_cross"}, cross);
}

}  // namespace axfuse
