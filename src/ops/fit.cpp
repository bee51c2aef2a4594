// `bench/ops.py --kernels` times the kernels on every shape, fitting or not, and is what the CPU's limits come from.

#include "ops/fit.h"

#include "ops/table.h"

namespace axfuse::ops {
namespace {

constexpr Obstacle too_small = "the call is too small to repay a kernel";
constexpr Obstacle no_gain = "PyTorch's kernel is as fast for this layout";
constexpr Obstacle sparse = "PyTorch's kernel is as fast where most rows receive nothing";

/// Elements that repay the three microseconds which a kernel's call costs beyond PyTorch's.
constexpr int64_t fewest_scattered = 1 << 11;
constexpr int64_t fewest_summed = 1 << 12;
constexpr int64_t fewest_gathered = 1 << 15;
/// PyTorch sorts the indices of whole rows, which takes longer than a kernel needs for this many elements.
constexpr int64_t too_few_to_sort = 1 << 13;
/// From this width PyTorch moves rows in vectors too, and from the next its cost for each row no longer counts.
constexpr int64_t vector_row = 16;
constexpr int64_t long_row = 128;
/// Where both are bound by memory, ours gains only by prefetching and by reusing results' pages, from this size.
constexpr int64_t uncached_bytes = 4 << 20;
/// From this size the C library maps fresh pages for each of PyTorch's results.
constexpr int64_t unmapped_bytes = 32 << 20;

/// Splitting saves a dispatch for each piece, which counts where pieces are many and small.
constexpr int64_t many_pieces = 8;
constexpr int64_t small_piece_bytes = 2 << 10;
/// Past this total, small pieces gain in some processes and lose in others.
constexpr int64_t most_bytes_in_small_pieces = 128 << 10;
/// PyTorch shares a large piece among threads too, so a few pieces gain only if they are uncached or have many rows.
constexpr int64_t split_bytes_for_threads = 1 << 20;
/// Joining gains where PyTorch would copy many short rows one by one.
constexpr int64_t short_row_bytes = 64;
constexpr int64_t many_rows = 2000;
constexpr int64_t bytes_for_short_rows = 256 << 10;

/// The limits of CANN's fused split, which are unmeasured here.
constexpr int64_t cann_split_fewest_pieces = 33;
constexpr int64_t cann_split_most_pieces = 64;
constexpr int64_t cann_split_narrow_columns = 65'536;
constexpr int64_t cann_split_most_bytes_in_column = 32;

int64_t elements_before(const TensorView& tensor, int axis) {
  return TensorView{.sizes = tensor.sizes.first(axis)}.elements();
}

int64_t elements_after(const TensorView& tensor, int axis) {
  return axis < length(tensor.sizes) ? TensorView{.sizes = tensor.sizes.subspan(axis + 1)}.elements() : 0;
}

/// How an indexing call moves its elements.
struct Traffic {
  explicit Traffic(const Request& request) : elements(request.index().elements()) {
    const TensorView& self = request.self();
    const TensorView& index = request.index();
    const int axis = request.axis();
    if (request.op->family == Family::scatter_slices || request.op->family == Family::gather_slices) {
      elements *= self.elements() / std::max<int64_t>(self.sizes[axis], 1);
      row = elements_after(self, axis);
    } else if (axis + 1 < length(index.sizes) && index.strides.back() == 0) {
      row = elements_after(index, axis);
    }
    bytes = elements * byte_size(self.dtype);
    is_vector = self.elements() == self.sizes[axis];
    is_along_rows = !is_vector && elements_after(self, axis) == 1;
  }

  int64_t elements, bytes;
  int64_t row = 1;  ///< the neighbours that share an index
  bool is_vector, is_along_rows;
};

}  // namespace

Obstacle scatter_misfit(const Request& request) {
  const Traffic traffic(request);
  const bool is_plain_sum = request.reduce == "sum" && request.include_self;
  const bool is_sparse = traffic.elements < request.self().elements();
  const bool pytorch_sorts = traffic.row >= vector_row && request.axis() == 0 && is_float(request.self().dtype) &&
                             (is_plain_sum || request.op->family == Family::scatter_elements);
  if (is_sparse && is_half(request.self().dtype)) return sparse;
  // PyTorch counts for a mean in several more calls.
  if (request.reduce == "mean" && !pytorch_sorts) return nullptr;
  if (pytorch_sorts && traffic.elements <= too_few_to_sort && (is_plain_sum || !is_sparse)) return nullptr;
  if (traffic.elements < (is_plain_sum ? fewest_summed : fewest_scattered)) return too_small;
  if (is_plain_sum && (traffic.is_vector || traffic.is_along_rows)) return no_gain;
  if (is_sparse && traffic.row >= (is_plain_sum ? long_row : vector_row)) return sparse;
  return pytorch_sorts && traffic.row >= long_row && traffic.bytes < 2 * uncached_bytes ? no_gain : nullptr;
}

Obstacle gather_misfit(const Request& request) {
  const Traffic traffic(request);
  if (traffic.elements < fewest_gathered) return too_small;
  if (traffic.is_along_rows && request.op->family == Family::gather_elements)
    return traffic.bytes < unmapped_bytes ? no_gain : nullptr;
  if (traffic.is_along_rows) return traffic.bytes < uncached_bytes ? no_gain : nullptr;
  const int64_t table_bytes = request.self().elements() * byte_size(request.self().dtype);
  const bool waits_for_memory =
      std::min(traffic.bytes, table_bytes) >= uncached_bytes || traffic.bytes >= unmapped_bytes;
  return traffic.row < vector_row || waits_for_memory ? nullptr : no_gain;
}

Obstacle split_misfit(const Request& request) {
  const int64_t bytes = request.self().elements() * byte_size(request.self().dtype);
  const bool has_many = request.pieces >= many_pieces;
  if (has_many && bytes <= std::min(request.pieces * small_piece_bytes, most_bytes_in_small_pieces)) return nullptr;
  const bool threads_help = has_many || elements_before(request.self(), request.axis()) >= many_rows;
  return request.pieces > 1 && bytes >= (threads_help ? split_bytes_for_threads : uncached_bytes) ? nullptr : no_gain;
}

Obstacle cat_misfit(const Request& request) {
  const TensorView& first = request.self();
  const int64_t bytes = first.elements() * byte_size(first.dtype);
  const int64_t rows = elements_before(first, request.axis());
  const bool has_short_rows = request.pieces > 1 && rows >= many_rows && bytes <= rows * short_row_bytes &&
                              bytes * request.pieces >= bytes_for_short_rows;
  return has_short_rows || bytes * request.pieces >= unmapped_bytes ? nullptr : no_gain;
}

Obstacle cann_split_misfit(const Request& request) {
  const TensorView& matrix = request.self();
  const bool fits = request.rank() == 2 && is_float(matrix.dtype) && matrix.dtype != DType::float64 &&
                    request.pieces >= cann_split_fewest_pieces && request.pieces <= cann_split_most_pieces &&
                    matrix.sizes[1] > cann_split_narrow_columns &&
                    matrix.sizes[0] * byte_size(matrix.dtype) <= cann_split_most_bytes_in_column;
  return fits ? nullptr : "a copy for each piece is faster for this shape";
}

}  // namespace axfuse::ops
