#pragma once

#include "kernel/tiling.h"

namespace axfuse {

/// The layout of a buffer that never leaves its kernel, and so holds one tile at a time.
class ScratchLayout {
 public:
  /// `access` is any access to the buffer: fusion has proved that all agree on the places of the shared axes.
  ScratchLayout(const Buffer& buffer, const Access& access, const std::vector<Cut>& cuts);

  [[nodiscard]] const Size& elements() const { return elements_; }

  /// The element offset of an access, given each cut's origin.
  [[nodiscard]] Index offset(const Nest& nest, std::vector<Index> indices, const Shape& origins) const;

 private:
  /// A digit of one dimension that shrinks from `place.extent` to `kept`.
  struct Shrunk {
    Place place;
    Size kept;
    int cut;  ///< -1 for an absorbed axis, which has no origin
  };

  /// A step along `dimension` in the whole buffer, as a step in the tile.
  [[nodiscard]] Size scaled(int dimension, const Size& step) const;

  std::vector<Shrunk> digits_;
  Shape strides_;
  Size elements_;
};

}  // namespace axfuse
