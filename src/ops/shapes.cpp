#include "ops/shapes.h"

#include <cmath>

#include "ops/table.h"

namespace axfuse::ops {
namespace {

constexpr Obstacle mismatch = "the shapes or types do not match, which PyTorch reports";

/// Whether two tensors have one rank, and `related(a, b)` holds for their sizes off `axis`.
template <typename Relation>
bool agree(const TensorView& a, const TensorView& b, int axis, Relation related) {
  if (a.sizes.size() != b.sizes.size()) return false;
  for (int k = 0; k < length(a.sizes); ++k) {
    if (k != axis && !related(a.sizes[k], b.sizes[k])) return false;
  }
  return true;
}

bool alpha_converts(const Request& request) {
  const DType dtype = request.self().dtype;
  if (is_float(dtype)) return std::abs(as_double(request.alpha)) <= largest_finite(dtype);
  return std::holds_alternative<int64_t>(request.alpha) && convert(request.alpha, dtype) == request.alpha;
}

Obstacle indexing_irregularity(const Request& request) {
  const Family family = request.op->family;
  const TensorView& self = request.self();
  const TensorView& index = request.index();
  const int axis = request.axis();
  const bool by_element = family == Family::scatter_elements || family == Family::gather_elements;
  if (index.dtype != DType::int64 && index.dtype != DType::int32) return mismatch;
  if (by_element ? !agree(index, self, axis, std::less_equal()) : index.sizes.size() != 1) return mismatch;
  if (!request.op->scatters()) return nullptr;
  const TensorView& source = request.source();
  const bool fits = by_element ? agree(index, source, -1, std::less_equal())
                               : agree(source, self, axis, std::equal_to()) && source.sizes[axis] == index.sizes[0];
  if (!fits || source.dtype != self.dtype) return mismatch;
  if (!request.op->reductions.empty() && !contains(request.op->reductions, request.reduce))
    return "the reduction is not one of the usual names";
  if (self.dtype == DType::boolean) return "PyTorch's rules for bool differ from operator to operator";
  return alpha_converts(request) ? nullptr : "alpha does not convert to the tensor's type";
}

Obstacle pieces_irregularity(const Request& request) {
  const int axis = request.axis();
  for (const TensorView& piece : request.tensors) {
    if (piece.dtype != request.self().dtype) return "the pieces have several types";
    if (!agree(piece, request.self(), axis, std::equal_to())) return mismatch;
    if (!row_stride(piece, axis)) return "a tensor is not made of evenly spaced, contiguous rows";
  }
  if (request.op->family == Family::split) {
    int64_t rest = request.self().sizes[axis];
    const auto take = [&](int64_t size) { return size >= 0 && (rest -= size) >= 0; };
    return std::ranges::all_of(request.split_sizes, take) && rest == 0 ? nullptr : mismatch;
  }
  // `cat` keeps the channels last if every piece has them so, judged by the strides of its unit axes too.
  const auto is_row_major = [](const TensorView& piece) {
    return std::ranges::equal(piece.strides, row_major_strides(piece.sizes));
  };
  const bool may_keep_channels_last = request.rank() >= 4 && std::ranges::none_of(request.tensors, is_row_major);
  return may_keep_channels_last ? "the result may have its channels last" : nullptr;
}

/// Whether the strides evidently give each element a place of its own.
bool is_spread_out(const TensorView& tensor) {
  std::vector<int> axes = count_to(length(tensor.sizes));
  std::ranges::sort(axes, {}, [&](int axis) { return tensor.strides[axis]; });
  int64_t reach = 0;
  return std::ranges::all_of(axes, [&](int axis) {
    const int64_t before = std::exchange(reach, reach + (tensor.sizes[axis] - 1) * tensor.strides[axis]);
    return tensor.sizes[axis] == 1 || tensor.strides[axis] > before;
  });
}

/// Whether the memory of a written tensor meets that of any other.
bool ranges_meet(std::span<const TensorView> written, std::span<const TensorView> read) {
  struct Range {
    intptr_t start, end;
    bool written;
  };
  std::vector<Range> ranges;
  for (const auto& [tensors, is_written] : {std::pair(written, true), {read, false}}) {
    for (const TensorView& tensor : tensors) {
      const auto start = reinterpret_cast<intptr_t>(tensor.data);
      if (tensor.elements() > 0) ranges.push_back({start, start + tensor.span() * byte_size(tensor.dtype), is_written});
    }
  }
  std::ranges::sort(ranges, {}, &Range::start);
  intptr_t written_end = 0;
  intptr_t any_end = 0;
  return std::ranges::any_of(ranges, [&](const Range& range) {
    const bool meets = range.start < (range.written ? any_end : written_end);
    any_end = std::max(any_end, range.end);
    if (range.written) written_end = std::max(written_end, range.end);
    return meets;
  });
}

Obstacle target_irregularity(const Request& request) {
  constexpr Obstacle overlap = "the written tensor may overlap itself or an argument";
  const std::span<const TensorView> tensors = request.tensors;
  if (request.form == Form::in_place)
    return !is_spread_out(request.self()) || ranges_meet(tensors.first(1), tensors.subspan(1)) ? overlap : nullptr;
  if (request.form == Form::functional) return nullptr;
  if (length(request.out) != (request.op->family == Family::split ? length(request.split_sizes) : 1)) return mismatch;
  for (int k = 0; k < length(request.out); ++k) {
    const TensorView& out = request.out[k];
    if (out.dtype != request.self().dtype) return "`out` has another type";
    // An empty `out` may only grow if no other tensor of the call can share its storage.
    const auto has_no_memory = [](const TensorView& tensor) { return tensor.data == nullptr; };
    if (out.elements() == 0 && has_no_memory(out) && request.out.size() == 1 &&
        std::ranges::none_of(tensors, has_no_memory))
      continue;
    if (!std::ranges::equal(out.sizes, result_sizes(request, k)) || !row_stride(out, 0))
      return "`out` is neither empty nor a row-major tensor of the result's shape";
  }
  return ranges_meet(request.out, tensors) ? overlap : nullptr;
}

}  // namespace

Obstacle irregularity(const Request& request) {
  if (!request.has_axis()) return "the tensor has no such axis";
  const bool pieces = request.op->moves_pieces();
  const auto is_empty = [](const TensorView& tensor) { return tensor.elements() == 0; };
  if (pieces ? std::ranges::all_of(request.tensors, is_empty) : std::ranges::any_of(request.tensors, is_empty))
    return "a tensor is empty";
  const Obstacle obstacle = pieces ? pieces_irregularity(request) : indexing_irregularity(request);
  return obstacle != nullptr ? obstacle : target_irregularity(request);
}

std::vector<int64_t> result_sizes(const Request& request, int k) {
  const Family family = request.op->family;
  const std::span<const int64_t> like =
      family == Family::gather_elements ? request.index().sizes : request.self().sizes;
  std::vector<int64_t> sizes(like.begin(), like.end());
  int64_t& along = sizes[request.axis()];
  if (family == Family::gather_slices) along = request.index().sizes[0];
  if (family == Family::split) along = request.split_sizes[k];
  for (int piece = 1; family == Family::cat && piece < length(request.tensors); ++piece)
    along += request.tensors[piece].sizes[request.axis()];
  return sizes;
}

std::optional<int64_t> row_stride(const TensorView& tensor, int axis) {
  if (tensor.elements() == 0) return 0;
  std::optional<int64_t> stride;
  int64_t expected = 1;
  for (int k = length(tensor.sizes) - 1; k >= 0; --k) {
    if (tensor.sizes[k] == 1) continue;
    if (k < axis && !stride) stride = expected = tensor.strides[k];
    if (tensor.strides[k] != expected) return std::nullopt;
    expected *= tensor.sizes[k];
  }
  return stride.value_or(0);
}

}  // namespace axfuse::ops
