#include "kernel/scratch.h"

#include "fuse/digits.h"
#include "ir/support.h"

namespace axfuse {

ScratchLayout::ScratchLayout(const Buffer& buffer, const Access& access, const std::vector<Cut>& cuts) {
  const auto add = [&](AxisId axis, const Size& kept, int cut) {
    const Place* place = access.place_of(axis);
    if (place == nullptr) fail("a value that stays in its kernel does not vary along shared axis {}", axis);
    digits_.push_back({*place, kept, cut});
  };
  for (int k = 0; k < length(cuts); ++k) {
    add(cuts[k].id, cuts[k].axis.tile, k);
    for (const AxisId axis : cuts[k].absorbed) add(axis, 1, -1);
  }
  const Shape shape = transformed(count_to(length(buffer.shape)), [&](int k) { return scaled(k, buffer.shape[k]); });
  strides_ = dense_strides(shape, buffer.strides);
  elements_ = product(shape);
}

Size ScratchLayout::scaled(int dimension, const Size& step) const {
  Size before = 1;
  Size after = 1;
  for (const auto& [place, kept, cut] : digits_) {
    if (place.dimension != dimension || !exact_div(step, place.stride * place.extent)) continue;
    before *= place.extent;
    after *= kept;
  }
  return floor_div(step, before) * after;
}

Index ScratchLayout::offset(const Nest& nest, std::vector<Index> indices, const Shape& origins) const {
  for (int dimension = 0; dimension < length(indices); ++dimension) {
    for (Index::Term& term : indices[dimension].terms) term.coefficient = scaled(dimension, term.coefficient);
  }
  for (const auto& [place, kept, cut] : digits_) {
    if (cut >= 0) indices[place.dimension].offset += -origins[cut] * scaled(place.dimension, place.stride);
  }
  return flat_index(nest, indices, strides_);
}

}  // namespace axfuse
