// `bench/ops.py --kernels` times the kernels on every shape, fitting or not, and is what the CPU's limits come from.

#include "ops/fit.h"

#include "ops/table.h"

namespace axfuse::ops {
namespace {

constexpr Obstacle too_small = "the call is too small to repay a kernel";

// From Huawei's measurements.
constexpr int64_t cann_split_fewest_pieces = 33;
constexpr int64_t cann_split_most_pieces = 64;
constexpr int64_t cann_split_narrow_columns = 65'536;
constexpr int64_t cann_split_most_bytes_in_column = 32;

}  // namespace

Obstacle scatter_misfit(const Request& request) { return request.self().elements() < 1000 ? too_small : nullptr; }
Obstacle gather_misfit(const Request& request) { return scatter_misfit(request); }
Obstacle split_misfit(const Request& request) { return scatter_misfit(request); }
Obstacle cat_misfit(const Request& request) { return scatter_misfit(request); }

Obstacle cann_split_misfit(const Request& request) {
  const TensorView& matrix = request.self();
  const bool fits = request.rank() == 2 && is_float(matrix.dtype) && matrix.dtype != DType::float64 &&
                    request.pieces >= cann_split_fewest_pieces && request.pieces <= cann_split_most_pieces &&
                    matrix.sizes[1] > cann_split_narrow_columns &&
                    matrix.sizes[0] * byte_size(matrix.dtype) <= cann_split_most_bytes_in_column;
  return fits ? nullptr : "a copy for each piece is faster for this shape";
}

}  // namespace axfuse::ops
