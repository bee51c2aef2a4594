#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/host.h"

namespace axfuse {

/// The indices of a scatter, and where their sorted positions go.
struct IndexVector {
  const void* indices = nullptr;
  DType dtype = DType::int64;
  int64_t stride = 1;
  int64_t count = 0;
  bool wraps = false;
  int32_t* positions = nullptr;
};

/// The destination rows, and how they may be cut into tiles.
struct RowRanges {
  int64_t rows = 0;
  /// The most rows in a tile: a power of two, or at least `rows`.
  int64_t capacity = 0;
  /// Tiles are cut so that about this many have equal work. With 1, only `capacity` cuts, whatever the indices are.
  int shares = 1;
};

struct RoutedTiles {
  std::vector<int64_t> borders;              ///< each tile's first row, then `rows`
  std::vector<std::vector<int64_t>> starts;  ///< for each index vector: each tile's first sorted position, then `count`
};

/// Cuts the rows into tiles, and sorts each vector's positions by the tile that owns their index, keeping their order
/// within it. A bad index goes where generated code forces it.
///
/// Each worker reads only its own part of the indices, so its work shrinks as workers are added.
[[nodiscard]] RoutedTiles route(std::span<const IndexVector> vectors, RowRanges ranges, int workers, Host& host);

}  // namespace axfuse
