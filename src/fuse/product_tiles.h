#pragma once

#include <optional>

#include "fuse/layout.h"

namespace axfuse {

// A product reads each element of its factors many times, so its tiles are chosen by what they keep in cache. In these
// functions `axes` are the kept axes that tiles may cut, outermost first, and `streams` are those of the whole group.

[[nodiscard]] bool has_product(const std::vector<Stream>& streams);

/// The axes in the order in which tiles should follow each other.
[[nodiscard]] std::vector<Axis> in_product_order(std::vector<Axis> axes, const std::vector<Stream>& streams);

/// The tile along each axis. Zero leaves the axis whole.
[[nodiscard]] std::vector<int64_t> product_tiles(const std::vector<Axis>& axes, const std::vector<Stream>& streams,
                                                 double work);

/// The finest tiling that still reuses the factors well.
struct FinestTiling {
  double tiles = 1;
  double bytes = 0;  ///< that one tile must keep in cache
};
[[nodiscard]] FinestTiling finest_product_tiling(const std::vector<Axis>& axes, const std::vector<Stream>& streams);

/// Why two groups, which had the `earlier` tilings where they hold a product, should not share only `axes`.
[[nodiscard]] std::optional<std::string> objection_to_product(const std::vector<Axis>& axes,
                                                              const std::vector<Stream>& streams, double work,
                                                              double saved_bytes,
                                                              const std::vector<FinestTiling>& earlier);

}  // namespace axfuse
