#pragma once

#include <optional>

#include "fuse/nest.h"

namespace axfuse {

// A reshape reads a flat position as digits of a mixed radix. These functions keep the divisions out of the loops.

struct Range {
  Size low, high;  ///< inclusive
};

/// Empty if the sign of a coefficient is unknown.
[[nodiscard]] std::optional<Range> range_of(const Nest& nest, const Index& index);

/// `position / divisor`, modulo `modulus` if there is one, where that is linear in the nest's axes.
[[nodiscard]] std::optional<Index> linear_digit(const Nest& nest, const Index& position, const Size& divisor,
                                                const std::optional<Size>& modulus);

/// What an index is wherever forcing its loops' positions into range changes nothing. For costs and prefetches
/// only.
[[nodiscard]] Index away_from_borders(const Nest& nest, const Index& index);

/// The element offset of an access. Digits that the strides put together again are replaced by their position.
[[nodiscard]] Index flat_index(const Nest& nest, const std::vector<Index>& indices, const Shape& strides);

struct Split {
  AxisId axis = 0;
  Size inner;
};

/// A split of one axis that moves a digit toward being linear: the step to the reshapes' common refinement.
[[nodiscard]] std::optional<Split> helpful_split(const Nest& nest);

}  // namespace axfuse
