#include "fuse/product_tiles.h"

#include <cmath>

#include "ir/support.h"

namespace axfuse {
namespace {

/// What a tile may keep in the second-level cache, beside the panel that is passing through.
constexpr double tile_bytes = 192 * 1024;
/// Rows that repay fetching a panel from the second-level cache, and from further away.
constexpr double rows_for_near_panels = 12;
constexpr double rows_for_far_panels = 48;
/// Blocks of 4 or 6 rows fill a multiple of this.
constexpr int64_t row_unit = 12;
/// Contiguous columns are cut in multiples of this, which blocks of 2, 3 or 4 vectors fill.
constexpr int64_t column_unit = 192;

constexpr double work_for_a_tile = 128 * 1024;
/// Past this much work in a tile, a larger one saves nothing more.
constexpr double ample_work = 8 * 1024 * 1024;
constexpr double plenty_of_tiles = 48;
constexpr double enough_tiles = 8;
/// Every tile of a chain of products reads all their panels, which must stay in the last cache.
constexpr double chain_bytes = 8 << 20;
/// A value this large is kept out of memory even if its tiles overflow the second-level cache.
constexpr double huge_bytes = 32 << 20;

/// What a longer tile along an axis reads only once.
enum class Reuse : uint8_t { nothing, panels, rows };

double wanted_tiles(double work) { return std::clamp(work / work_for_a_tile, 1.0, plenty_of_tiles); }

class Tiler {
 public:
  Tiler(const std::vector<Axis>& axes, const std::vector<Stream>& streams)
      : axes_(axes), streams_(streams), tiles_(axes.size(), 1) {
    double rows = panels_are_far() ? rows_for_far_panels : rows_for_near_panels;
    for (int k = length(axes) - 1; k >= 0; --k) {
      if (has_columns_along(k)) {
        set_tile(k, column_unit);
      } else if (reuse(axes[k].id) == Reuse::panels && rows > 1) {
        // A line of an image is cut only if it is much longer than needed.
        set_tile(k, extent(k) < 2 * rows ? extent(k) : rows);
        rows /= tiles_[k];
      }
    }
  }

  [[nodiscard]] Reuse reuse(AxisId axis) const {
    const auto ignores = [&](Stream::Factor factor) {
      return std::ranges::any_of(streams_, [&](const Stream& s) { return s.factor == factor && !s.moves_along(axis); });
    };
    return ignores(Stream::Factor::panels) ? Reuse::panels
                                           : (ignores(Stream::Factor::rows) ? Reuse::rows : Reuse::nothing);
  }

  /// The bytes of one factor of all the products, for one position along the axes that both factors vary along.
  [[nodiscard]] double bytes_of(Stream::Factor factor) const {
    double total = 0;
    for (const Stream& stream : streams_) {
      double bytes = stream.factor == factor ? stream.bytes : 0;
      for (int k = 0; k < length(axes_); ++k) bytes /= reuse(axes_[k].id) == Reuse::nothing ? extent(k) : 1;
      total += bytes;
    }
    return total;
  }

  [[nodiscard]] bool panels_are_far() const { return bytes_of(Stream::Factor::panels) > tile_bytes; }

  [[nodiscard]] double count() const {
    double tiles = 1;
    for (int k = 0; k < length(axes_); ++k) tiles *= std::ceil(extent(k) / tiles_[k]);
    return tiles;
  }

  /// As `count`, if the symbolic number of rows turns out small.
  [[nodiscard]] double least_count() const {
    double tiles = count();
    for (int k = 0; k < length(axes_); ++k) {
      if (panels_are_far() && !axes_[k].extent.is_static() && reuse(axes_[k].id) == Reuse::panels)
        tiles /= std::ceil(extent(k) / tiles_[k]);
    }
    return tiles;
  }

  /// The largest value that a tile writes or reads again and again.
  [[nodiscard]] double footprint() const {
    double largest = 0;
    for (const Stream& stream : streams_) {
      double bytes = stream.writes || stream.factor == Stream::Factor::rows ? stream.bytes : 0;
      for (int k = 0; k < length(axes_); ++k) bytes *= stream.moves_along(axes_[k].id) ? tiles_[k] / extent(k) : 1;
      largest = std::max(largest, bytes);
    }
    return largest;
  }

  /// Doubles the tiles along the axes of one kind, innermost first, for as long as `is_wanted` holds afterwards.
  template <typename Test>
  void grow(Reuse kind, Test is_wanted) {
    for (int k = length(axes_) - 1; k >= 0; --k) {
      while (reuse(axes_[k].id) == kind && tiles_[k] < extent(k)) {
        const double before = tiles_[k];
        set_tile(k, 2 * before);
        if (is_wanted() && tiles_[k] > before) continue;
        tiles_[k] = before;
        return;
      }
    }
  }

  [[nodiscard]] std::vector<int64_t> result() const {
    return transformed(count_to(length(axes_)), [&](int k) {
      const bool whole = tiles_[k] >= extent(k) && axes_[k].extent.is_static();
      return whole ? 0 : static_cast<int64_t>(std::ceil(tiles_[k] / unit(k)) * unit(k));
    });
  }

 private:
  [[nodiscard]] double extent(int k) const { return estimate(axes_[k].extent); }

  [[nodiscard]] bool has_columns_along(int k) const {
    return std::ranges::any_of(
        streams_, [&](const Stream& s) { return s.factor == Stream::Factor::panels && s.stride(axes_[k].id) == 1; });
  }

  [[nodiscard]] double unit(int k) const {
    if (has_columns_along(k)) return column_unit;
    return reuse(axes_[k].id) == Reuse::panels && tiles_[k] >= row_unit ? row_unit : 1;
  }

  /// A tile near `wanted` that leaves no sliver at the end.
  void set_tile(int k, double wanted) {
    tiles_[k] = std::ceil(extent(k) / std::max(std::round(extent(k) / wanted), 1.0));
    tiles_[k] = std::min(std::ceil(tiles_[k] / unit(k)) * unit(k), extent(k));
  }

  const std::vector<Axis>& axes_;
  const std::vector<Stream>& streams_;
  std::vector<double> tiles_;
};

}  // namespace

bool has_product(const std::vector<Stream>& streams) {
  return std::ranges::any_of(streams, [](const Stream& stream) { return stream.factor != Stream::Factor::none; });
}

std::vector<Axis> in_product_order(std::vector<Axis> axes, const std::vector<Stream>& streams) {
  const std::vector<Axis> given = axes;
  const Tiler tiler(given, streams);
  // The larger factor is read once, and the smaller one again for each part of it.
  const bool panels_are_larger = tiler.bytes_of(Stream::Factor::panels) > tiler.bytes_of(Stream::Factor::rows);
  const Reuse outer = panels_are_larger ? Reuse::rows : Reuse::panels;
  std::ranges::stable_sort(axes, {}, [&](const Axis& axis) {
    const Reuse reuse = tiler.reuse(axis.id);
    return reuse == Reuse::nothing ? 0 : (reuse == outer ? 1 : 2);
  });
  return axes;
}

std::vector<int64_t> product_tiles(const std::vector<Axis>& axes, const std::vector<Stream>& streams, double work) {
  Tiler tiler(axes, streams);
  const double most_bytes = std::max(tile_bytes, tiler.footprint());
  const auto within = [&](double bytes) {
    return [&, bytes] {
      return tiler.least_count() >= wanted_tiles(work) && work / tiler.count() <= ample_work &&
             tiler.footprint() <= bytes;
    };
  };
  // Whole rows of the result suit the nests around a product, and long columns of rows suit its panels.
  const double near_bytes = std::max(tile_bytes / 8, tiler.footprint());
  tiler.grow(Reuse::rows, within(near_bytes));
  tiler.grow(Reuse::panels, within(tiler.panels_are_far() ? most_bytes : near_bytes));
  tiler.grow(Reuse::nothing, within(near_bytes));
  return tiler.result();
}

FinestTiling finest_product_tiling(const std::vector<Axis>& axes, const std::vector<Stream>& streams) {
  const Tiler tiler(axes, streams);
  return {tiler.least_count(), tiler.footprint()};
}

std::optional<std::string> objection_to_product(const std::vector<Axis>& axes, const std::vector<Stream>& streams,
                                                double work, double saved_bytes,
                                                const std::vector<FinestTiling>& earlier) {
  const Tiler tiler(axes, streams);
  if (saved_bytes >= huge_bytes && tiler.count() >= plenty_of_tiles &&
      tiler.bytes_of(Stream::Factor::panels) <= saved_bytes / 8)
    return std::nullopt;
  const double tiles_before = std::ranges::max(earlier, {}, &FinestTiling::tiles).tiles;
  if (tiler.least_count() < std::min({enough_tiles, wanted_tiles(work), tiles_before}))
    return "the product would have too few tiles to share among threads";
  if (tiler.footprint() > std::max(2 * tile_bytes, std::ranges::max(earlier, {}, &FinestTiling::bytes).bytes))
    return "the product's tiles would not fit in the cache";
  if (earlier.size() > 1 && tiler.bytes_of(Stream::Factor::panels) > chain_bytes)
    return "the products' weights together would not fit in the cache";
  return std::nullopt;
}

}  // namespace axfuse
