#pragma once

#include <optional>
#include <vector>

#include "lower/call.h"

namespace axfuse {

/// Elements of a tensor, picked by indices. Every indexing operator is a gather from one or a scatter into one.
struct Selection {
  /// Where a coordinate is an index, `source` counts in `indices`.
  std::vector<Coordinate> coordinates;
  /// int64, and broadcastable to `shape`.
  std::vector<Tensor> indices;
  Shape shape;
};

/// How one operator treats an index outside its axis.
struct IndexRule {
  ErrorKind error = ErrorKind::index;
  bool wraps = false;
};

/// `index` as int64, with a run-time check that it lies within `size`.
Tensor checked_index(Call& call, const Tensor& index, int axis, const Size& size, IndexRule rule);

/// An unchecked selection that takes one coordinate from `index` and the others from the position in `shape`.
[[nodiscard]] Selection along_one_axis(int axis, const Tensor& index, bool wraps, Shape shape);

/// As in `gather` and `scatter`: the index has the tensor's rank and names one element each.
[[nodiscard]] Selection select_elements(Call& call, const Shape& from, int axis, const Tensor& index);

/// As in `index_select` and `index_add`: each index names a whole slice. The index is flattened.
[[nodiscard]] Selection select_slices(Call& call, const Shape& from, int axis, const Tensor& index, IndexRule rule);

/// The selection of `x[indices]`, with the broadcast index axes flattened into one.
struct AdvancedSelection {
  Selection flat;
  Shape shape;  ///< of `x[indices]`
};
[[nodiscard]] AdvancedSelection select_advanced(Call& call, const Shape& from);

/// The indices of `x[indices]` if they are a grid that no data change: one line for each of two or more last axes.
[[nodiscard]] std::vector<Tensor> grid_lines(Call& call);

/// `k` if a line of indices is evidently 0 to `size - 1` with each `k` times, as in upsampling by a whole factor.
[[nodiscard]] std::optional<int64_t> repeats_in(const Tensor& line, const Size& size);

[[nodiscard]] Tensor gather(const Tensor& from, const Selection& selection);
[[nodiscard]] Tensor scatter(const Tensor& into, const Selection& selection, const Tensor& values,
                             std::optional<Op> combiner);

/// How many selected elements land on each element of a tensor of shape `into`, with size 1 along the axes where
/// that does not vary.
[[nodiscard]] Tensor count_arrivals(const Shape& into, Selection selection);

}  // namespace axfuse
