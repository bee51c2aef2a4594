#pragma once

#include "kernel/part.h"

namespace axfuse::ascend {

/// Up to two axes of a nest, by position. With two, the first gives a tile's rows and the second its columns.
using Span = std::vector<int>;

/// How one nest is cut into tiles. The nests of a part cut their row axes alike.
struct Tiling {
  Span span;
  std::vector<int> sizes;  ///< for each axis; 1 outside the span
};

/// Tiles of about `elements` elements, along the axes that are contiguous for most of the traffic.
[[nodiscard]] std::vector<Tiling> choose_tilings(const Part& part, int elements);

/// Whether an access moves along an axis by a fixed step.
[[nodiscard]] bool is_linear(const Nest& nest, const std::vector<AxisSet>& varies, const Index& offset, int axis);

}  // namespace axfuse::ascend
