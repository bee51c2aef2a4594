#pragma once

#include "fuse/layout.h"

namespace axfuse {

/// How finely some work can be cut along a set of axes.
struct Grain {
  double work = 0;   ///< iterations in all
  double tiles = 1;  ///< the most tiles that still read memory in whole runs

  [[nodiscard]] double tile_work() const { return work / tiles; }

  /// Whether a tile fits in cache and there are enough tiles to share out.
  [[nodiscard]] bool is_acceptable(const Costs& costs = {}) const {
    return tile_work() <= 2 * costs.small_work || (tiles >= costs.few_tiles && tile_work() <= costs.large_tile) ||
           tiles >= costs.many_tiles;
  }
};

/// The shortest tile along `axis` with which the large streams read several whole cache lines in a row.
[[nodiscard]] int64_t shortest_tile(AxisId axis, const std::vector<Stream>& streams, const Costs& costs = {});

[[nodiscard]] Grain grain_of(const std::vector<Axis>& axes, const std::vector<Stream>& streams, double work,
                             const Costs& costs = {});

}  // namespace axfuse
