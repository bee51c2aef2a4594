#pragma once

#include "lower/call.h"

namespace axfuse {

// Products as the `Contract` primitive, whose kernels broadcast elements of the left factor against vectors of the
// right one. The right factor is therefore first copied into panels, which for a weight happens once.

/// Leaves the call to PyTorch unless the graph asks for generated products. `is_faster` says whether ours beats
/// PyTorch's library when no factor is prepared in advance.
void only_if_generated(Call& call, DType dtype, bool is_faster);

/// `x` in row-major memory of its own.
[[nodiscard]] Tensor row_major(const Tensor& x);

/// The right factor `[batch..., terms..., columns]`, stored so that a few vectors of columns are contiguous through all
/// the terms. Zero columns may be added at the end.
[[nodiscard]] Tensor in_panels(const Tensor& x, int batch_rank);

/// The sum over `axes` of the product of two factors that broadcast, in their arithmetic type. Its last axis is cut to
/// `columns`, and the summed ones are dropped.
[[nodiscard]] Tensor contract(const Tensor& left, const Tensor& right, const std::vector<int>& axes,
                              const Size& columns);

/// `[batch..., m, k]` times `[batch..., k, n]`, in their arithmetic type.
[[nodiscard]] Tensor generated_matrix_product(const Tensor& left, const Tensor& right);

}  // namespace axfuse
