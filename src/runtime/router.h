#pragma once

#include <cstdint>
#include <vector>

#include "runtime/host.h"

namespace axfuse {

/// An index vector and the tiles of the axis that it addresses.
struct RoutingJob {
  const void* indices = nullptr;
  DType dtype = DType::int64;
  int64_t stride = 1;
  int64_t count = 0;
  bool wraps = false;
  int64_t rows = 0;
  int64_t tile = 1;  ///< a power of two
};

/// Writes the positions `0..count` sorted by the tile that owns their index, keeping their order within each. Bad
/// indices go where generated code forces them. Returns where each tile's positions start, and then `count`.
///
/// Each worker reads only its own share of the indices, so the work for each shrinks as workers are added.
std::vector<int64_t> route(const RoutingJob& job, int32_t* positions, int workers, Host& host);

}  // namespace axfuse
