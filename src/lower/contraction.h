#pragma once

#include "lower/call.h"

namespace axfuse {

// Products as the `Contract` primitive, whose kernels broadcast elements of the left factor against vectors of the
// right one. The right factor is therefore first copied into panels, which for a weight happens once.

/// Leaves the call to PyTorch unless the graph asks for generated products. For `where_faster`, `rows` is how often
/// each element of the right factor is used, and `has_advantage` is false where the operator knows of a better library
/// kernel.
void only_if_generated(Call& call, DType dtype, const Size& rows, bool has_advantage = true);

/// The right factor `[batch..., terms..., columns]`, stored so that a few vectors of columns are contiguous through all
/// the terms. Zero columns may be added at the end. One that `is_read_once` gets panels that stay in the cache.
[[nodiscard]] Tensor in_panels(const Tensor& x, int batch_rank, bool is_read_once = false);

/// The sum over `axes` of the product of two factors that broadcast, in their arithmetic type. Its last axis is cut to
/// `columns`, and the summed ones are dropped.
[[nodiscard]] Tensor contract(const Tensor& left, const Tensor& right, const std::vector<int>& axes,
                              const Size& columns);

/// `[..., m, k]` times `[..., k, n]`, whose leading axes broadcast, as multiplications and sums that copy nothing.
[[nodiscard]] Tensor elementwise_matrix_product(const Tensor& left, const Tensor& right);

/// Whether so few rows would not repay copying the right factor into panels.
[[nodiscard]] bool reads_in_place(const Size& rows, const Tensor& right);

/// The `has_advantage` of a matrix product.
[[nodiscard]] bool matrix_product_has_advantage(const Tensor& left, const Tensor& right);

/// `[batch..., m, k]` times `[batch..., k, n]`, in their arithmetic type.
[[nodiscard]] Tensor generated_matrix_product(const Tensor& left, const Tensor& right);

}  // namespace axfuse
