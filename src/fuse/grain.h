#pragma once

#include "fuse/layout.h"

namespace axfuse {

/// Work below this many iterations runs on one thread and fits in cache, so any loop structure serves.
inline constexpr double small_work = 32 * 1024;

/// How finely some work can be cut along a set of axes.
struct Grain {
  double work = 0;   ///< iterations in all
  double tiles = 1;  ///< the most tiles that still read memory in whole runs

  [[nodiscard]] double tile_work() const { return work / tiles; }

  /// Whether a tile fits in cache and there are enough tiles to share out.
  [[nodiscard]] bool is_acceptable() const {
    return tile_work() <= 2 * small_work || (tiles >= 16 && tile_work() <= 32 * small_work);
  }
};

/// The shortest tile along `axis` with which the large streams read several whole cache lines in a row.
[[nodiscard]] int64_t shortest_tile(AxisId axis, const std::vector<Stream>& streams);

[[nodiscard]] Grain grain_of(const std::vector<Axis>& axes, const std::vector<Stream>& streams, double work);

}  // namespace axfuse
