#pragma once

#include "ops/request.h"

namespace axfuse::ops {

/// Why a call is not one of the plain, valid ones that kernels take. PyTorch then runs it, or raises its own error.
[[nodiscard]] Obstacle irregularity(const Request& request);

/// The sizes of result `k` of a regular call. Results are row-major.
[[nodiscard]] std::vector<int64_t> result_sizes(const Request& request, int k = 0);

/// The step between rows, if a tensor is a matrix whose rows are the contiguous parts from `axis` on.
[[nodiscard]] std::optional<int64_t> row_stride(const TensorView& tensor, int axis);

}  // namespace axfuse::ops
