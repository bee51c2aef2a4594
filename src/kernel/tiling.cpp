#include "kernel/tiling.h"

#include <bit>
#include <cmath>

#include "fuse/grain.h"
#include "fuse/product_tiles.h"
#include "ir/support.h"
#include "kernel/collapse.h"

namespace axfuse {
namespace {

/// Iterations in a tile: few enough for its values to stay in the first-level cache, enough to repay the calls.
constexpr int64_t tile_work = 8192;
constexpr int64_t bursty_tile_work = 2048;
constexpr double light_cost = 24;
constexpr int64_t work_per_nest = 512;
/// Rows combined in registers before a partial result is touched. Half as many leave room for scratch values.
constexpr int64_t shortest_reduced_tile = 8;
/// Bags from several tables stay with each for long enough to find its rows and pages in the caches again.
constexpr int64_t bag_tile_work = 512 * 1024;
constexpr int64_t fewest_bag_tiles = 16;
/// A running total is fastest with vectors across its rows.
constexpr int64_t shortest_scanned_tile = 16;
/// A scatter's destination rows stay in the second-level cache.
constexpr double routed_tile_bytes = 256 * 1024;

/// Partial results cost extra passes. They are worth it for a scatter, which shares its sources only to use them, where
/// the other axes give too few tiles, and where a whole reduction would take long strides through memory.
bool needs_partial_results(const Group& group, const std::vector<Axis>& ordered, const std::vector<Stream>& streams) {
  std::vector<Axis> kept;
  double inside = 1;
  double outside = 1;
  for (const Axis& axis : ordered) {
    if (group.uses_as(axis.id, Role::scattered)) return true;
    if (!group.keeps(axis.id)) {
      inside *= estimate(axis.extent);
    } else {
      kept.push_back(axis);
      outside *= std::exchange(inside, 1);
    }
  }
  return !grain_of(kept, streams, group.work()).is_acceptable() || (outside > 32 && inside < 64);
}

std::vector<Cut> collapsed_axes(const Group& group, const std::vector<Axis>& ordered, const std::vector<Nest>& flat,
                                const std::vector<BufferId>& scratch) {
  std::vector<Cut> cuts;
  for (const Axis& axis : ordered) {
    Cut cut{axis.id, {}, {axis.extent, axis.extent, !group.keeps(axis.id)}, group.uses_as(axis.id, Role::routed)};
    const auto continues = [&](const Nest& nest) {
      return can_collapse(nest, nest.find(cuts.back().id), nest.find(axis.id), axis.extent,
                          [&](BufferId buffer) { return contains(scratch, buffer); });
    };
    if (!cuts.empty() && std::ranges::all_of(flat, continues)) {
      cut.absorbed = cuts.back().absorbed;
      cut.absorbed.push_back(cuts.back().id);
      cut.axis.extent *= cuts.back().axis.extent;
      cuts.pop_back();
    }
    cuts.push_back(std::move(cut));
  }
  return cuts;
}

/// Small tiles keep the destination in cache, but each then picks its sources from all over their arrays. That wastes
/// most of each cache line where rows are short, or where the indices are too many to stay in cache. Such tiles are
/// left as large as the threads allow.
Size routed_tile(const Group& group, const Cut& cut) {
  double bytes = 0;
  double index_bytes = 0;
  for (const Member& member : group.members) {
    if (!member.nest.routing || member.nest.axes.back().id != cut.id) continue;
    bytes += member.streams.back().bytes;
    for (const Stream& stream : member.streams)
      index_bytes += stream.stride(member.nest.routing->source) == 1 ? stream.bytes : 0;
  }
  const double row_bytes = bytes / estimate(cut.axis.extent);
  // Partial results along the rows depend on the borders, which must then not depend on the threads.
  if (!cut.axis.reduced && (bytes <= routed_tile_bytes || row_bytes < 2 * cache_line ||
                            index_bytes > std::max<double>(bytes, last_cache_bytes)))
    return cut.axis.extent;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(routed_tile_bytes / row_bytes, 1.0))));
}

/// A tile near `wanted` that fills whole vectors and, for a static extent, leaves no sliver at the end.
Size rounded_tile(const Size& wanted, const Size& extent) {
  const int64_t typical = wanted.hint();
  const int64_t unit = typical >= 256 ? 64 : (typical >= 64 ? 16 : (typical >= 6 ? 8 : 1));
  if (!wanted.is_static() || !extent.is_static()) return min(ceil_div(wanted, unit) * unit, max(extent, 1));
  const int64_t count = std::max<int64_t>((extent.constant() + typical / 2) / typical, 1);
  const int64_t even = ceil_div(ceil_div(extent, count), unit).constant() * unit;
  // A tile that divides the extent has a static size, so the nests need no code for remainders.
  for (int64_t tile = even; tile <= even * 3 / 2; tile += unit) {
    if (extent.constant() % tile == 0) return tile;
  }
  return min(even, extent);
}

/// Light nests that take turns at reading and at streaming only keep memory busy both ways if the turns are short.
bool is_bursty(const std::vector<Nest>& flat) {
  return flat.size() > 1 && std::ranges::any_of(flat, [](const Nest& nest) { return nest.streams != 0; }) &&
         std::ranges::all_of(flat, [](const Nest& nest) { return nest.cost() < light_cost; });
}

std::vector<Cut> product_cuts(const Group& group, const std::vector<Nest>& flat, const std::vector<BufferId>& scratch,
                              const std::vector<Stream>& streams) {
  // Only small work fuses a product with a scatter.
  if (std::ranges::any_of(flat, [](const Nest& nest) { return nest.has(Role::scattered); })) return {};
  std::vector<Cut> cuts = collapsed_axes(group, in_product_order(group.kept_in_memory_order(), streams), flat, scratch);
  const auto axes = transformed(cuts, [](const Cut& cut) { return Axis{cut.id, cut.axis.extent}; });
  const std::vector<int64_t> tiles = product_tiles(axes, streams, group.work());
  for (int k = 0; k < length(cuts); ++k)
    cuts[k].axis.tile = tiles[k] == 0 ? 0 : min(tiles[k], max(cuts[k].axis.extent, 1));
  std::erase_if(cuts, [](const Cut& cut) { return cut.axis.tile == 0; });
  return cuts;
}

}  // namespace

std::vector<Cut> choose_cuts(const Group& group, const std::vector<Nest>& flat, const std::vector<BufferId>& scratch) {
  const std::vector<Stream> streams = group.streams();
  if (has_product(streams)) return product_cuts(group, flat, scratch, streams);
  std::vector<Axis> ordered = group.in_memory_order();
  if (!needs_partial_results(group, ordered, streams)) {
    std::erase_if(ordered, [&](const Axis& axis) { return !group.keeps(axis.id); });
  }
  std::vector<Cut> cuts = collapsed_axes(group, ordered, flat, scratch);

  // Beside a routed axis the others run whole.
  if (const auto routed = std::ranges::find_if(cuts, &Cut::routed); routed != cuts.end()) {
    routed->axis.tile = routed_tile(group, *routed);
    const bool small = routed->axis.extent.is_static() && group.work() <= Costs{}.small_work;
    return small ? std::vector<Cut>{} : std::vector{*routed};
  }

  Size work_per_point;
  for (const Nest& nest : flat) {
    Size work = 1;
    for (const Axis& axis : nest.axes) {
      if (std::ranges::find(ordered, axis.id, &Axis::id) == ordered.end() && axis.role != Role::routed)
        work *= axis.extent;
    }
    work_per_point += work;
  }
  std::vector<int64_t> shortest(cuts.size());
  int64_t terms = work_per_point.hint() <= tile_work ? shortest_reduced_tile / (scratch.empty() ? 1 : 2) : 1;
  for (int k = length(cuts) - 1; k >= 0; --k) {
    const auto extent = std::max<int64_t>(std::llround(estimate(cuts[k].axis.extent)), 1);
    shortest[k] = std::min(std::max(shortest_tile(cuts[k].id, streams), cuts[k].axis.reduced ? terms : 1), extent);
    if (cuts[k].axis.reduced) terms = (terms + shortest[k] - 1) / shortest[k];
  }
  if (!cuts.empty() && std::ranges::any_of(flat, [](const Nest& nest) { return nest.has(Role::scanned); }))
    shortest.back() = std::max(shortest.back(), std::min(shortest_scanned_tile, cuts.back().axis.extent.hint() / 2));
  Size room = floor_div(std::max(is_bursty(flat) ? bursty_tile_work : tile_work, work_per_nest * length(flat)),
                        max(work_per_point, 1));
  if (!cuts.empty() && std::ranges::count_if(flat, [](const Nest& nest) { return nest.has(Role::ragged); }) > 1) {
    const Size points = product(transformed(cuts, [](const Cut& cut) { return cut.axis.extent; }));
    room = max(room, min(floor_div(bag_tile_work, max(work_per_point, 1)), floor_div(points, fewest_bag_tiles)));
  }
  for (int k = length(cuts) - 1; k >= 0; --k) {
    const int64_t reserved = std::accumulate(shortest.begin(), shortest.begin() + k, int64_t{1}, std::multiplies());
    cuts[k].axis.tile = rounded_tile(max(floor_div(room, reserved), shortest[k]), cuts[k].axis.extent);
    room = floor_div(room, cuts[k].axis.tile);
  }
  std::erase_if(cuts, [](const Cut& cut) { return cut.axis.extent.is_static() && cut.axis.tile == cut.axis.extent; });
  return cuts;
}

}  // namespace axfuse
