#include "runtime/router.h"

#include <bit>

#include "ir/support.h"

namespace axfuse {
namespace {

/// The indices are counted in this many bins for each share, so that borders can follow a skewed distribution.
constexpr int64_t bins_per_share = 64;
/// Keeps the workers' counters on different cache lines.
constexpr int64_t counter_gap = 16;

class Router {
 public:
  Router(std::span<const IndexVector> vectors, RowRanges ranges, int workers)
      : vectors_(vectors), ranges_(ranges), workers_(workers) {
    const int64_t fine = ranges.shares == 1 ? ranges.capacity : ranges.rows / (bins_per_share * ranges.shares);
    shift_ = static_cast<int>(std::bit_width<uint64_t>(std::clamp<int64_t>(fine, 1, ranges.capacity))) - 1;
    bins_ = ((ranges.rows - 1) >> shift_) + 1;
    counters_.resize(vectors.size() * workers * (bins_ + counter_gap));
  }

  RoutedTiles run(Host& host) {
    host.run_workers(workers_, [&](int worker) {
      for (int k = 0; k < length(vectors_); ++k)
        scan(k, worker, [counts = counters(k, worker)](int64_t, uint64_t bin) { ++counts[bin]; });
    });
    RoutedTiles tiles{choose_borders()};
    for (int k = 0; k < length(vectors_); ++k) tiles.starts.push_back(counts_to_cursors(k));
    host.run_workers(workers_, [&](int worker) {
      for (int k = 0; k < length(vectors_); ++k) {
        scan(k, worker,
             [cursors = counters(k, worker), tile = tile_of_bin_.data(), sorted = vectors_[k].positions](
                 int64_t position, uint64_t bin) { sorted[cursors[tile[bin]]++] = static_cast<int32_t>(position); });
      }
    });
    return tiles;
  }

 private:
  int32_t* counters(int vector, int worker) { return &counters_[(vector * workers_ + worker) * (bins_ + counter_gap)]; }

  /// Calls `visit(position, bin)` for one worker's part of one vector.
  template <typename Visit>
  void scan(int vector, int worker, Visit visit) const {
    const IndexVector given = vectors_[vector];
    const auto run = [&, shift = shift_, last = ranges_.rows - 1,
                      wrap = given.wraps ? ranges_.rows : 0](const auto* indices) {
      const int64_t end = given.count * (worker + 1) / workers_;
      for (int64_t position = given.count * worker / workers_; position < end; ++position) {
        const int64_t index = indices[position * given.stride];
        visit(position, std::min<uint64_t>(index + ((index >> 63) & wrap), last) >> shift);
      }
    };
    given.dtype == DType::int32 ? run(static_cast<const int32_t*>(given.indices))
                                : run(static_cast<const int64_t*>(given.indices));
  }

  /// Joins bins into tiles. A row's work counts as one source's.
  std::vector<int64_t> choose_borders() {
    int64_t total = bins_ << shift_;
    for (const IndexVector& vector : vectors_) total += vector.count;
    std::vector<int64_t> borders;
    int64_t done = 0;
    int64_t current_share = -1;
    for (int64_t bin = 0; bin < bins_; ++bin) {
      int64_t work = int64_t{1} << shift_;
      for (int k = 0; k < length(vectors_) * workers_; ++k) work += counters(0, k)[bin];
      const int64_t share = (done + work / 2) * ranges_.shares / total;
      const int64_t end = std::min((bin + 1) << shift_, ranges_.rows);
      if (share != current_share || end - borders.back() > ranges_.capacity) borders.push_back(bin << shift_);
      tile_of_bin_.push_back(length(borders) - 1);
      current_share = share;
      done += work;
    }
    borders.push_back(ranges_.rows);
    return borders;
  }

  /// Turns the workers' counts by bin into their first positions by tile, and returns each tile's first.
  std::vector<int64_t> counts_to_cursors(int vector) {
    for (int worker = 0; worker < workers_; ++worker) {
      int32_t* own = counters(vector, worker);
      for (int64_t bin = 0; bin < bins_; ++bin) own[tile_of_bin_[bin]] += std::exchange(own[bin], 0);
    }
    std::vector<int64_t> starts = {0};
    for (int32_t tile = 0, next = 0; tile <= tile_of_bin_.back(); ++tile) {
      for (int worker = 0; worker < workers_; ++worker) next += std::exchange(counters(vector, worker)[tile], next);
      starts.push_back(next);
    }
    return starts;
  }

  std::span<const IndexVector> vectors_;
  RowRanges ranges_;
  int workers_;
  int shift_ = 0;
  int64_t bins_ = 0;
  std::vector<int32_t> counters_;
  std::vector<int32_t> tile_of_bin_;
};

}  // namespace

RoutedTiles route(std::span<const IndexVector> vectors, RowRanges ranges, int workers, Host& host) {
  if (ranges.rows == 0) return {{0}};
  for (const IndexVector& vector : vectors) {
    if (vector.count <= INT32_MAX) continue;
    throw UserError(ErrorKind::runtime, fmt::format("a scatter that was compiled for fewer than 2^31 indices got {}; "
                                                    "compile it again with an example of this size",
                                                    vector.count));
  }
  if (ranges.shares > 1 || ranges.rows > ranges.capacity) return Router(vectors, ranges, workers).run(host);
  RoutedTiles whole{{0, ranges.rows}};
  for (const IndexVector& vector : vectors) {
    std::iota(vector.positions, vector.positions + vector.count, 0);
    whole.starts.push_back({0, vector.count});
  }
  return whole;
}

}  // namespace axfuse
