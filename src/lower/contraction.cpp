#include "lower/contraction.h"

#include "ir/support.h"

namespace axfuse {
namespace {

/// A right factor this small stays in cache however it is laid out, so it is not worth padding to whole panels.
constexpr double unpadded_bytes = 128 * 1024;
/// With fewer columns than this most lanes would be empty, and vectors run along the terms.
constexpr int64_t fewest_columns = 4;
/// A longer sum is cut into parts, which bounds its rounding error and gives threads work where the result is small.
constexpr int64_t longest_sum = 8192;
constexpr int64_t terms_in_part = 2048;

/// A transposed left factor is copied if this many columns use each of its elements.
constexpr double columns_for_copying_rows = 48;
/// With every side this long, BLAS runs near the processor's peak.
constexpr double side_for_blas = 256;
/// Fewer rows than this do not repay copying the right factor.
constexpr int64_t fewest_rows = 3;
/// Copying the right factor is most of the work for this many rows, so its panels should never leave the cache.
constexpr int64_t few_rows = 64;
constexpr double cached_panel_bytes = 256 * 1024;
constexpr int64_t narrowest_panel_bytes = 64;
/// From either of these on, a product with half-empty vectors is cheaper than transposing the right factor.
constexpr int64_t rows_for_swapping = 8;
constexpr double terms_for_swapping = 2048;
/// `bench/products.py` measures the generated products against PyTorch's libraries, with AVX2 and AVX-512. With other
/// vectors, only float32 products that the libraries' overheads dominate are taken.
constexpr int64_t most_rows_unmeasured = 64;
/// Up to this many multiplications, a library's overhead outweighs its instructions for 16-bit floats.
constexpr double few_multiplications = 1 << 20;

Tensor transposed(const Tensor& x) { return x.move_axis(x.rank() - 1, x.rank() - 2); }

/// Which factor is cheaper to copy into panels.
bool packs_left(const Tensor& left, const Tensor& right) {
  if (left.is_frozen() != right.is_frozen()) return left.is_frozen();
  const Size rows = left.size(left.rank() - 2);
  const Size columns = right.size(right.rank() - 1);
  const double terms = estimate(left.size(left.rank() - 1));
  const int64_t lanes = left.site().graph->products.panel_bytes / 8;
  if (!rows.is_static()) return false;
  if (rows.constant() >= lanes && estimate(columns) < static_cast<double>(lanes)) return true;
  // The result comes out transposed, which costs about as much as packing it would.
  return (rows.constant() >= rows_for_swapping || terms >= terms_for_swapping) && left.rank() == 2 &&
         !right.is_contiguous_along(1) && std::min(estimate(columns), terms) >= 2 * estimate(rows);
}

Tensor in_parts(const Tensor& left, const Tensor& right) {
  const int rank = left.rank();
  const Size parts = floor_div(left.size(rank - 1), terms_in_part);
  const Size covered = parts * terms_in_part;
  const auto cut = [&](const Tensor& x, int axis) {
    Shape shape = with_size(x.shape(), axis, terms_in_part);
    shape.insert(shape.begin() + axis, parts);
    return x.slice(axis, 0, covered).reshape(shape).move_axis(axis, rank - 2);
  };
  const Tensor total =
      generated_matrix_product(cut(left, rank - 1), cut(right, rank - 2)).sum({rank - 2}).squeeze({rank - 2});
  const Size rest = left.size(rank - 1) - covered;
  if (rest == 0) return total;
  return total + generated_matrix_product(left.slice(rank - 1, covered, rest), right.slice(rank - 2, covered, rest));
}

}  // namespace

void only_if_generated(Call& call, DType dtype, const Size& rows, bool has_advantage) {
  using Use = ProductPolicy::Use;
  const ProductPolicy& policy = call.site().graph->products;
  const bool is_faster =
      has_advantage && (policy.is_measured || (dtype == DType::float32 && rows.hint() <= most_rows_unmeasured));
  only_if(is_float(dtype) && (policy.use == Use::always || (policy.use != Use::never && is_faster)),
          "PyTorch's library is as fast here");
}

Tensor elementwise_matrix_product(const Tensor& left, const Tensor& right) {
  const int rank = left.rank();
  const DType type = arithmetic_type(left.dtype());
  return (left.to(type).unsqueeze(rank) * right.to(type).unsqueeze(rank - 2)).sum({rank - 1}).squeeze({rank - 1});
}

bool reads_in_place(const Size& rows, const Tensor& right) {
  return provably_le(rows, fewest_rows - 1) && !right.is_frozen();
}

Tensor in_panels(const Tensor& x, int batch_rank, bool is_read_once) {
  const int last = x.rank() - 1;
  const Size columns = x.size(last);
  const Shape shape = x.shape();
  const double terms = estimate(Shape(shape.begin() + batch_rank, shape.end() - 1));
  int64_t panel_bytes = x.site().graph->products.panel_bytes;
  while (is_read_once && panel_bytes > narrowest_panel_bytes &&
         terms * static_cast<double>(panel_bytes) > cached_panel_bytes)
    panel_bytes /= 2;
  const int64_t width = panel_bytes / byte_size(arithmetic_type(x.dtype()));
  const double bytes = terms * estimate(columns) * byte_size(x.dtype());
  if (!columns.is_static() || columns.constant() <= width || (!exact_div(columns, width) && bytes <= unpadded_bytes))
    return row_major(x);
  const Size panels = ceil_div(columns, width);
  const Tensor padded = concat({x, x.like(0.0).expand(with_size(shape, last, panels * width - columns))}, last);
  Shape cut = with_size(shape, last, panels);
  cut.emplace_back(width);
  return row_major(padded.reshape(cut).move_axis(last, batch_rank)).move_axis(batch_rank, last).reshape(padded.shape());
}

Tensor contract(const Tensor& left, const Tensor& right, const std::vector<int>& axes, const Size& columns) {
  const DType type = arithmetic_type(left.dtype());
  const Shape domain = broadcast(left.shape(), right.shape());
  // A 16-bit right factor is widened in registers, so that a weight takes half the memory traffic.
  const std::vector<NodeId> factors = {left.to(type).expand(domain).id(), right.expand(domain).to(type).id()};
  Shape kept = domain;
  for (const int axis : axes) kept[axis] = 1;
  const Tensor result = left.derive(Contract{axes}, factors, type, kept).squeeze(axes);
  return result.slice(result.rank() - 1, 0, columns);
}

bool matrix_product_has_advantage(const Tensor& left, const Tensor& right) {
  const Size terms = left.size(left.rank() - 1);
  // Such a sum runs over a batch, and may grow far longer than one pass adds accurately.
  if (left.rank() == 2 && !terms.is_static() && terms.hint() <= longest_sum) return false;
  const ProductPolicy& policy = left.site().graph->products;
  const Size rows = left.size(left.rank() - 2);
  const double columns = estimate(right.size(right.rank() - 1));
  if (policy.units_for(left.dtype()) != ProductPolicy::Units::none)
    return reads_in_place(rows, right) || estimate(left.shape()) * columns <= few_multiplications;
  return policy.use != ProductPolicy::Use::where_faster_in_training || !policy.blas_fills_vectors ||
         is_half(left.dtype()) || std::min({estimate(rows), estimate(terms), columns}) < side_for_blas;
}

Tensor generated_matrix_product(const Tensor& left, const Tensor& right) {
  const int rank = left.rank();
  const Size columns = right.size(rank - 1);
  if (left.size(rank - 1).hint() > longest_sum) return in_parts(left, right);
  if (provably_le(columns, fewest_columns - 1) && !left.is_frozen())
    return elementwise_matrix_product(left, transposed(row_major(transposed(right))));
  if (reads_in_place(left.size(rank - 2), right)) return elementwise_matrix_product(left, right);
  const auto product = [&](const Tensor& rows, const Tensor& packed) {
    // Walking down the columns of a large tensor would take a cache line for each term.
    const bool is_strided = rows.is_contiguous_along(rank - 2) && !rows.is_contiguous_along(rank - 1) &&
                            estimate(packed.size(rank - 1)) >= columns_for_copying_rows;
    const bool is_read_once = !packed.is_frozen() && provably_le(rows.size(rank - 2), few_rows);
    return contract((is_strided ? row_major(rows) : rows).unsqueeze(rank),
                    in_panels(packed, rank - 2, is_read_once).unsqueeze(rank - 2), {rank - 1}, packed.size(rank - 1));
  };
  return packs_left(left, right) ? transposed(product(transposed(right), transposed(left))) : product(left, right);
}

}  // namespace axfuse
