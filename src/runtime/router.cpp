#include "runtime/router.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace axfuse {
namespace {

/// Calls `visit(position, tile)` for one worker's share.
template <typename Element, typename Visit>
void scan(const RoutingJob job, int worker, int workers, Visit visit) {
  const auto* indices = static_cast<const Element*>(job.indices);
  const int shift = std::countr_zero(static_cast<uint64_t>(job.tile));
  const int64_t wrap = job.wraps ? job.rows : 0;
  const int64_t end = job.count * (worker + 1) / workers;
  for (int64_t position = job.count * worker / workers; position < end; ++position) {
    const int64_t index = indices[position * job.stride];
    visit(position, std::min<uint64_t>(index + ((index >> 63) & wrap), job.rows - 1) >> shift);
  }
}

template <typename Element>
std::vector<int64_t> sort_by_tile(const RoutingJob& job, int32_t* positions, int workers, Host& host) {
  const int64_t tiles = (job.rows + job.tile - 1) / job.tile;
  const int64_t row = tiles + 16;  // keeps the workers' counters on different cache lines
  std::vector<int32_t> cursors(row * workers);
  host.run_workers(workers, [&](int worker) {
    int32_t* counts = &cursors[row * worker];
    scan<Element>(job, worker, workers, [counts](int64_t, uint64_t tile) { ++counts[tile]; });
  });

  std::vector<int64_t> starts(tiles + 1, job.count);
  int32_t next = 0;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    starts[tile] = next;
    for (int worker = 0; worker < workers; ++worker) next += std::exchange(cursors[row * worker + tile], next);
  }

  host.run_workers(workers, [&](int worker) {
    int32_t* own = &cursors[row * worker];
    scan<Element>(job, worker, workers, [own, positions](int64_t position, uint64_t tile) {
      positions[own[tile]++] = static_cast<int32_t>(position);
    });
  });
  return starts;
}

}  // namespace

std::vector<int64_t> route(const RoutingJob& job, int32_t* positions, int workers, Host& host) {
  if (job.rows == 0) return {0};
  if (job.count > INT32_MAX) {
    throw UserError(ErrorKind::runtime, fmt::format("a scatter that was compiled for fewer than 2^31 indices got {}; "
                                                    "compile it again with an example of this size",
                                                    job.count));
  }
  return job.dtype == DType::int32 ? sort_by_tile<int32_t>(job, positions, workers, host)
                                   : sort_by_tile<int64_t>(job, positions, workers, host);
}

}  // namespace axfuse
