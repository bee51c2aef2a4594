#include "kernel/sweeps.h"

#include <cmath>
#include <map>

#include "fuse/digits.h"
#include "fuse/nest_builder.h"
#include "fuse/scatter_plan.h"
#include "ir/support.h"
#include "kernel/collapse.h"
#include "kernel/lookahead.h"
#include "kernel/partials.h"
#include "kernel/scratch.h"
#include "kernel/short_rows.h"
#include "kernel/tiling.h"

namespace axfuse {
namespace {

/// Enough pieces of work for a large machine, with each copy's elements earned by many iterations.
constexpr int64_t wanted_tasks = 64;
constexpr int64_t work_per_copied_element = 32;

Size iterations(const Nest& nest) {
  return product(transformed(nest.axes, [](const Axis& axis) { return axis.role == Role::routed ? 1 : axis.extent; }));
}

class SweepBuilder {
 public:
  SweepBuilder(const Group& group, const std::vector<BufferId>& scratch, TileSymbols symbols, Loops& loops)
      : group_(group), scratch_(scratch), symbols_(symbols), loops_(loops) {}

  std::vector<SweepDraft> build(Kernel::Phase phase) && {
    const auto flat = transformed(group_.members, [&](const Member& member) { return flatten(member.nest, false); });
    cuts_ = choose_cuts(group_, flat, scratch_);
    // A routed tile without a size limit could be the whole buffer on any thread.
    if (!cuts_.empty() && cuts_[0].routed && cuts_[0].axis.tile == cuts_[0].axis.extent) scratch_.clear();
    draft_.phase = phase;
    draft_.sweep.axes = transformed(cuts_, [](const Cut& cut) { return cut.axis; });
    draft_.sweep.copies = count_copies();
    lay_out_scratch();
    for (const Member& member : group_.members) {
      draft_.sweep.cost += iterations(member.nest) * std::llround(member.nest.cost());
      const auto count_bundles = [&](const Size& rows) { return bundles_in(rows); };
      for (Nest& nest : fill_vectors(tile_nest(member), count_bundles))
        draft_.nests.push_back({std::move(nest), guards_of(member.nest)});
    }
    if (!cuts_.empty()) add_prefetches();
    drafts_.push_back(std::move(draft_));
    return std::move(drafts_);
  }

 private:
  [[nodiscard]] bool is_partial(const Nest& nest) const {
    return std::ranges::any_of(cuts_, [&](const Cut& cut) {
      const Role role = nest.axes[nest.find(cut.id)].role;
      return role == Role::reduced || role == Role::scattered;
    });
  }
  static bool combines(const Instr& instr) { return instr.is_store() && !instr.assigns(); }

  [[nodiscard]] Size count_copies() const {
    Size reduced_tiles = 1;
    Size kept_tiles = 1;
    for (const Cut& cut : cuts_)
      (cut.axis.reduced ? reduced_tiles : kept_tiles) *= ceil_div(cut.axis.extent, cut.axis.tile);
    Size work;
    Size copied;
    for (const Member& member : group_.members) {
      work += iterations(member.nest);
      for (const Instr& instr : member.nest.code) {
        if (combines(instr) && is_partial(member.nest)) copied += product(loops_.buffers[instr.buffer].shape);
      }
    }
    if (copied == 0) return 1;
    const Size affordable = floor_div(work, copied * work_per_copied_element);
    return max(min(min(reduced_tiles, ceil_div(wanted_tasks, kept_tiles)), max(affordable, 2)), 1);
  }

  [[nodiscard]] Size origin(int cut) const { return symbols_(tile_variable::origin(cut)); }

  void add_prefetches() {
    // The runtime counts through the reduced cuts first, and the last of them fastest.
    const int cut =
        std::ranges::max(count_to(length(cuts_)), {}, [&](int k) { return std::pair(cuts_[k].axis.reduced, k); });
    prefetch_ahead(draft_.nests, loops_,
                   [&](const Size& offset) { return offset.coefficient_of(origin(cut)) * cuts_[cut].axis.tile; });
    // A count of iterations may multiply two extents that vary.
    const auto is_unaddressable = [&](const Instr& instr) {
      const auto is_linear = [&](const Size& size) { return symbols_.is_linear(size); };
      return instr.kind == Instr::Kind::prefetch &&
             !(is_linear(instr.indices[0].offset) &&
               std::ranges::all_of(instr.indices[0].terms, is_linear, &Index::Term::coefficient));
    };
    for (TileNest& tile : draft_.nests) std::erase_if(tile.nest.code, is_unaddressable);
  }

  /// Gives each scratch buffer a slot, and reuses the slots of buffers whose last reader has run.
  void lay_out_scratch() {
    std::map<BufferId, int> last_use;
    for (int k = 0; k < length(group_.members); ++k) {
      for (const Access& access : group_.members[k].accesses) last_use[access.buffer] = k;
    }
    struct Slot {
      Size offset, bytes;
      int busy_until;
    };
    std::vector<Slot> slots;
    for (int k = 0; k < length(group_.members); ++k) {
      for (const Access& access : group_.members[k].accesses) {
        if (!contains(scratch_, access.buffer) || layouts_.contains(access.buffer)) continue;
        const Buffer& buffer = loops_.buffers[access.buffer];
        const ScratchLayout& layout = layouts_.try_emplace(access.buffer, buffer, access, cuts_).first->second;
        const Size bytes = ceil_div(layout.elements() * byte_size(buffer.dtype), cache_line) * cache_line;
        auto slot =
            std::ranges::find_if(slots, [&](const Slot& s) { return s.busy_until < k && provably_le(bytes, s.bytes); });
        if (slot == slots.end()) {
          slot = slots.insert(slot, {draft_.sweep.scratch_bytes, bytes, 0});
          draft_.sweep.scratch_bytes += bytes;
        }
        slot->busy_until = last_use[access.buffer];
        draft_.scratch.emplace_back(access.buffer, slot->offset);
      }
    }
  }

  /// Before the tiles are chosen, scratch accesses keep their coordinates.
  Nest flatten(const Nest& nest, bool tiled) {
    const Shape origins = transformed(count_to(length(cuts_)), [&](int cut) { return origin(cut); });
    return rewritten(nest, [&](NestBuilder& builder, Instr& instr, Ref) -> std::optional<Ref> {
      if (!instr.touches_memory()) return std::nullopt;
      if (tiled && combines(instr) && is_partial(nest)) redirect_to_copies(instr);
      instr.dtype = loops_.buffers[instr.buffer].dtype;
      if (!contains(scratch_, instr.buffer)) {
        instr.indices = {flat_index(builder.nest(), instr.indices, strides_of(instr.buffer))};
      } else if (tiled) {
        instr.cached = true;
        instr.indices = {layouts_.at(instr.buffer).offset(builder.nest(), instr.indices, origins)};
      }
      return std::nullopt;
    });
  }

  [[nodiscard]] const Shape& strides_of(BufferId buffer) const { return loops_.buffers[buffer].strides; }

  void redirect_to_copies(Instr& store) {
    const Partials partials = make_partials(store, draft_.sweep.copies, loops_);
    for (const auto& [group, phase] :
         {std::pair(&partials.clear, Kernel::clear_copies), {&partials.merge, Kernel::merge_copies}}) {
      drafts_.push_back(SweepBuilder(*group, {}, symbols_, loops_).build(phase).front());
    }
    store.buffer = partials.copies;
    store.indices.insert(store.indices.begin(), Index{symbols_(tile_variable::copy)});
    if (store.reduces()) store.write = Write::accumulate;
  }

  /// The number of the route that sorts a scatter's sources, if tiles cut its destination.
  std::optional<int> route_of(const Nest& nest) {
    if (!nest.routing || cuts_.empty() || cuts_[0].id != nest.axes.back().id) return std::nullopt;
    const Instr& load = *routed_load(nest, loops_.buffers);
    const Index flat = flat_index(nest, load.indices, strides_of(load.buffer));
    Route route{load.buffer,
                load.dtype,
                flat.offset,
                flat.terms[0].coefficient,
                nest.axes[flat.terms[0].ref].extent,
                nest.code[routed_bound(nest)].wraps};
    std::vector<Route>& routes = draft_.sweep.routes;
    for (int k = 0; k < length(routes); ++k) {
      route.positions = routes[k].positions;
      if (route == routes[k]) return k;
    }
    route.positions = loops_.add({DType::int32, {route.count}, {1}});
    routes.push_back(route);
    return length(routes) - 1;
  }

  /// The extent of an axis within one tile, and where the tile starts along it.
  [[nodiscard]] std::pair<Size, Size> span_in_tile(const Axis& axis) const {
    for (int k = 0; k < length(cuts_); ++k) {
      if (contains(cuts_[k].absorbed, axis.id)) return {1, 0};
      if (cuts_[k].id != axis.id) continue;
      const auto& [extent, tile, reduced] = cuts_[k].axis;
      const bool even = !cuts_[k].routed && tile.is_static() && exact_div(extent, tile);
      return {even ? tile : symbols_(tile_variable::extent(k), tile.hint()), origin(k)};
    }
    return {axis.extent, 0};
  }

  [[nodiscard]] std::optional<Size> bundles_in(const Size& rows) const {
    const std::vector<int> variables = symbols_.variables_in(rows);
    if (variables.empty()) return floor_div(rows, rows_in_bundle);
    for (int k = 0; k < length(cuts_); ++k) {
      if (rows.as_symbol() == symbols_(tile_variable::extent(k)).as_symbol())
        return symbols_(tile_variable::bundles(k), rows.hint() / rows_in_bundle);
    }
    return std::nullopt;
  }

  Nest tile_nest(const Member& member) {
    const std::optional<int> route = route_of(member.nest);
    const Nest flat = flatten(member.nest, true);
    const int source = route && flat.routing ? flat.find(flat.routing->source) : -1;
    std::vector<Axis> axes;
    std::vector<Index> positions(flat.axes.size());
    for (const int k : loop_order(member)) {
      auto [extent, start] = span_in_tile(flat.axes[k]);
      if (route && k == source) {
        const int64_t tiles = ceil_div(cuts_[0].axis.extent, cuts_[0].axis.tile).hint();
        extent = symbols_(tile_variable::route_count(*route), extent.hint() / tiles);
        start = symbols_(tile_variable::route_start(*route));
      }
      positions[k].offset = start;
      if (extent == 1 || flat.axes[k].role == Role::routed) continue;
      positions[k].terms = {{length(axes), 1}};
      axes.push_back({flat.axes[k].id, extent, flat.axes[k].role});
    }
    NestBuilder builder(axes);
    if (route) {
      const Ref sorted = builder.load(draft_.sweep.routes[*route].positions, DType::int32, {positions[source]});
      positions[source] =
          builder.bound(builder.apply(Op::cast, {sorted}, DType::int64), flat.axes[source].extent, false);
    }
    builder.copy(flat, positions);
    Nest nest = std::move(builder).finish();
    nest.routing.reset();
    const auto varies = [&](const Size& extent) { return !symbols_.variables_in(extent).empty(); };
    return collapse_loops(std::move(nest), varies);
  }

  const Group& group_;
  std::vector<BufferId> scratch_;
  TileSymbols symbols_;
  Loops& loops_;
  std::vector<Cut> cuts_;
  std::map<BufferId, ScratchLayout> layouts_;
  SweepDraft draft_;
  std::vector<SweepDraft> drafts_;
};

}  // namespace

std::vector<EmptyAxisGuard> guards_of(const Nest& nest) {
  const std::vector<AxisSet> varies = dependences(nest);
  std::vector<EmptyAxisGuard> guards;
  for (Ref ref = 0; ref < length(nest.code); ++ref) {
    if (nest.code[ref].kind != Instr::Kind::bound || provably_le(1, nest.extent_of(ref))) continue;
    guards.push_back({nest.extent_of(ref), volume(nest, varies[ref])});
  }
  return guards;
}

std::vector<int> loop_order(const Member& member) {
  const Nest& nest = member.nest;
  std::vector<int> order =
      transformed(memory_order(axis_ids(nest), member.streams), [&](AxisId id) { return nest.find(id); });
  const auto sequential = [&](int k) {
    return nest.axes[k].role == Role::scattered || nest.axes[k].role == Role::scanned;
  };
  const std::vector<int> in_order = filtered(count_to(length(order)), sequential);
  auto next = in_order.begin();
  for (int& k : order) k = sequential(k) ? *next++ : k;
  return order;
}

std::vector<int> TileSymbols::variables_in(const Size& size) const {
  std::vector<int> symbols;
  size.collect_symbols(symbols);
  std::erase_if(symbols, [&](int symbol) { return symbol < first; });
  for (int& symbol : symbols) symbol -= first;
  return symbols;
}

bool TileSymbols::is_linear(const Size& size) const {
  return std::ranges::all_of(
      variables_in(size), [&](int variable) { return variables_in(size.coefficient_of((*this)(variable))).empty(); });
}

std::vector<SweepDraft> draft_sweeps(const Group& group, const std::vector<BufferId>& scratch, TileSymbols symbols,
                                     Loops& loops) {
  return SweepBuilder(group, scratch, symbols, loops).build(Kernel::main);
}

}  // namespace axfuse
