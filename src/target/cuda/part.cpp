#include "target/cuda/part.h"

#include "fuse/digits.h"
#include "fuse/grain.h"
#include "fuse/nest_builder.h"
#include "ir/support.h"
#include "kernel/collapse.h"
#include "kernel/partials.h"
#include "kernel/scratch.h"
#include "kernel/sweeps.h"

namespace axfuse::cuda {
namespace {

/// Enough blocks for the largest devices. A constant keeps the order of a sum the same on all of them.
constexpr int64_t wanted_blocks = 1024;
constexpr int64_t chunk_work = 8192;
/// Neighbouring columns that a block reduces together.
constexpr int64_t block_columns = 128;
/// Every owner reads all of a scatter's indices, so more would cost more than they save.
constexpr int64_t wanted_owners = 2048;
constexpr int64_t sources_per_owner = 16;

/// A copy of a scatter's destination must fit in shared memory, and cost little to clear and merge.
constexpr int64_t copy_bytes = 32 * 1024;
constexpr int64_t sources_per_copied_element = 8;

using Sequence = std::vector<std::vector<Part>>;

bool scatters(const Member& member) { return member.nest.has(Role::scattered); }

Size extent_of(const Nest& nest, const std::vector<AxisId>& ids) {
  return product(transformed(ids, [&](AxisId id) { return nest.axes[nest.find(id)].extent; }));
}

/// The axes of a nest that `keep` accepts by position, in loop order.
template <typename Keep>
std::vector<AxisId> axes_where(const Member& member, Keep keep) {
  return transformed(filtered(loop_order(member), keep), [&](int k) { return member.nest.axes[k].id; });
}

std::vector<AxisId> axes_with(const Member& member, Role role) {
  return axes_where(member, [&](int k) { return member.nest.axes[k].role == role; });
}

class PartBuilder {
 public:
  PartBuilder(std::vector<AxisId> rows, Loops& loops) : rows_(std::move(rows)), loops_(loops) {
    part_.row_axes = length(rows_);
  }

  void lead_with(Part::Lead lead, const Size& extent) {
    part_.lead = lead;
    lead_ = Axis{loops_.new_axis(), extent};
    ++part_.row_axes;
  }

  void keep_inside(BufferId buffer, const Access& access) {
    const auto cuts = transformed(rows_, [](AxisId id) { return Cut{id, {}, {1, 1}}; });
    part_.scratch[buffer] = layouts_.try_emplace(buffer, loops_.buffers[buffer], access, cuts).first->second.elements();
  }

  /// Keeps copies of a result, one for each chunk, inside.
  void keep_copies(BufferId copies) { part_.scratch[copies] = loops_.buffers[copies].strides[0]; }

  /// `redirect` sees each access before it is made flat.
  void add(const Member& member, const std::function<void(Instr&)>& redirect = {}) {
    const Nest& nest = member.nest;
    std::vector<int> order = transformed(rows_, [&](AxisId id) { return nest.find(id); });
    for (const int k : loop_order(member)) add_unique(order, k);
    std::vector<Axis> axes;
    if (lead_) axes.push_back(*lead_);
    std::vector<Index> positions(order.size());
    for (const int k : order) {
      positions[k] = Index::of(length(axes));
      axes.push_back(nest.axes[k]);
      // With atomics, a scatter's sources are independent.
      if (axes.back().role == Role::scattered && !lead_) axes.back().role = Role::parallel;
    }
    NestBuilder builder(std::move(axes));
    builder.copy(nest, positions, [&](Instr& instr, Ref) {
      if (instr.touches_memory() && redirect) redirect(instr);
      if (instr.touches_memory()) flatten(builder.nest(), instr);
      return std::nullopt;
    });
    part_.nests.push_back(std::move(builder).finish());
    std::ranges::copy(guards_of(nest), std::back_inserter(part_.guards));
  }

  Part finish() && {
    for (Nest& nest : part_.nests) {
      for (int k = length(nest.axes) - 1; k > part_.row_axes; --k) {
        if (can_collapse(nest, k - 1, k, nest.axes[k].extent)) nest = collapse(nest, k);
      }
    }
    for (int k = part_.row_axes - 1; k > (lead_ ? 1 : 0); --k) {
      const auto continues = [&](const Nest& nest) { return can_collapse(nest, k - 1, k, nest.axes[k].extent); };
      if (!std::ranges::all_of(part_.nests, continues)) continue;
      for (Nest& nest : part_.nests) nest = collapse(nest, k);
      --part_.row_axes;
    }
    return std::move(part_);
  }

 private:
  void flatten(const Nest& nest, Instr& access) const {
    const Buffer& buffer = loops_.buffers[access.buffer];
    std::vector<Index> flat = {flat_index(nest, access.indices, buffer.strides)};
    if (const auto layout = layouts_.find(access.buffer); layout != layouts_.end()) {
      flat.push_back(layout->second.offset(nest, access.indices, Shape(rows_.size(), 0)));
    } else if (part_.scratch.contains(access.buffer)) {
      flat.push_back(flat.front());
    }
    if (flat.size() > 1)
      std::erase_if(flat.back().terms, [&](const Index::Term& term) { return term.ref < part_.row_axes; });
    access.indices = std::move(flat);
    access.dtype = buffer.dtype;
  }

  std::vector<AxisId> rows_;
  Loops& loops_;
  std::optional<Axis> lead_;
  std::map<BufferId, ScratchLayout> layouts_;
  Part part_;
};

Part whole(const Member& member, std::vector<AxisId> rows, Loops& loops) {
  PartBuilder builder(std::move(rows), loops);
  builder.add(member);
  return std::move(builder).finish();
}

Part in_order(const Member& member, Loops& loops) {
  const Nest& nest = member.nest;
  const std::vector<AxisSet> varies = dependences(nest);
  AxisSet chooses_destination;
  for (const Index& index : nest.code.back().indices) {
    for (const Index::Term& term : index.terms) {
      if (term.ref >= length(nest.axes)) chooses_destination |= varies[term.ref];
    }
  }
  const auto rows =
      axes_where(member, [&](int k) { return nest.axes[k].role == Role::parallel && chooses_destination[k]; });
  const Size affordable = floor_div(extent_of(nest, axes_with(member, Role::scattered)), sources_per_owner);
  PartBuilder builder(rows, loops);
  builder.lead_with(Part::Lead::owners,
                    max(min(floor_div(wanted_owners, max(extent_of(nest, rows), 1)), affordable), 1));
  builder.add(member);
  return std::move(builder).finish();
}

/// Into how many partial results a reduction is cut, so that few rows still fill the device.
Size count_chunks(const Member& member, const std::vector<AxisId>& rows) {
  const Size kept = extent_of(member.nest, rows);
  const Size reduced = extent_of(member.nest, axes_with(member, Role::reduced));
  const bool columns = member.nest.axes[loop_order(member).back()].role == Role::parallel;
  const double together = columns ? std::min<double>(estimate(kept), costs.run_elements) : 1;
  const bool may_grow = !reduced.is_static() && kept.is_static();
  if (estimate(kept) / together >= 2 * costs.few_tiles ||
      (estimate(reduced) * together <= 2 * costs.small_work && !may_grow))
    return 1;
  const int64_t run = columns ? block_columns : 1;
  const Size blocks = max(ceil_div(kept, run), 1);
  return max(min(floor_div(wanted_blocks, blocks), floor_div(reduced * min(kept, run), chunk_work)), 1);
}

/// Atomics on one address take turns, so many sources for few destinations first combine within each block.
std::optional<Part> through_copies(Member scatter, Loops& loops) {
  const Instr store = scatter.nest.code.back();
  const Buffer result = loops.buffers[store.buffer];
  const Size elements = product(result.shape);
  if (store.write != Write::combine || is_half(store.dtype) ||
      !provably_le(elements * byte_size(store.dtype), copy_bytes))
    return std::nullopt;
  const Size work = product(transformed(scatter.nest.axes, std::mem_fn(&Axis::extent)));
  const Size chunks = min(floor_div(work, max(elements * sources_per_copied_element, chunk_work)), wanted_blocks);
  if (estimate(chunks) < costs.few_tiles) return std::nullopt;

  // These nests see one copy, in a buffer like the result.
  const BufferId copy = loops.add({result.dtype, result.shape, dense_strides(result.shape, result.strides)});
  const BufferId copies = make_partials(store, max(chunks, 1), loops).copies;
  const auto over_result = [&](auto body) {
    return Member(0, nest_over(result.shape, Role::parallel, loops, body), loops.buffers);
  };
  const Member clear = over_result([&](NestBuilder& builder, const std::vector<Index>& at) {
    builder.store(copy, at, builder.literal(neutral(store.op, store.dtype), store.dtype));
  });
  const Member merge = over_result([&](NestBuilder& builder, const std::vector<Index>& at) {
    builder.store(store.buffer, at, builder.load(copy, store.dtype, at), Write::combine, store.op);
  });
  scatter.nest.code.back().buffer = copy;
  for (Axis& axis : scatter.nest.axes) axis.role = Role::reduced;

  PartBuilder builder({}, loops);
  builder.lead_with(Part::Lead::chunks, max(chunks, 1));
  builder.keep_copies(copies);
  for (const Member* member : {&clear, &std::as_const(scatter), &merge}) {
    builder.add(*member, [&](Instr& access) {
      if (access.buffer != copy) return;
      access.buffer = copies;
      access.indices.insert(access.indices.begin(), Index::of(0));
    });
  }
  return std::move(builder).finish();
}

Sequence alone(const Member& member, bool ordered, Loops& loops) {
  if (ordered && scatters(member)) return {{in_order(member, loops)}};
  if (std::optional<Part> part = scatters(member) ? through_copies(member, loops) : std::nullopt)
    return {{std::move(*part)}};
  const std::vector<AxisId> rows = axes_where(member, [&](int k) {
    return member.nest.axes[k].role == Role::parallel || member.nest.axes[k].role == Role::scattered;
  });
  const Size chunks = member.nest.has(Role::reduced) ? count_chunks(member, rows) : 1;
  if (chunks == 1) return {{whole(member, rows, loops)}};

  PartBuilder builder(rows, loops);
  builder.lead_with(Part::Lead::chunks, chunks);
  std::vector<Part> merges;
  builder.add(member, [&](Instr& store) {
    if (!store.reduces()) return;
    const Partials partials = make_partials(store, chunks, loops);
    const Member& merge = partials.merge.members.front();
    merges.push_back(whole(merge, axes_with(merge, Role::parallel), loops));
    merges.back().nests[0].origins = member.nest.origins;
    store.buffer = partials.copies;
    store.indices.insert(store.indices.begin(), Index::of(0));
  });
  return {{std::move(builder).finish()}, std::move(merges)};
}

}  // namespace

Sequence parts_of(const Group& group, const std::vector<BufferId>& scratch, bool ordered, Loops& loops) {
  const std::vector<Axis> kept = filtered(group.shared, [&](const Axis& axis) { return group.keeps(axis.id); });
  const std::vector<Stream> streams = group.streams();
  if (group.members.size() == 1 || !grain_of(kept, streams, group.work(), costs).is_acceptable(costs) ||
      (ordered && std::ranges::any_of(group.members, scatters))) {
    Sequence sequence;
    for (const Member& member : group.members)
      std::ranges::move(alone(member, ordered, loops), std::back_inserter(sequence));
    return sequence;
  }
  const auto is_kept = [&](AxisId id) { return std::ranges::find(kept, id, &Axis::id) != kept.end(); };
  PartBuilder builder(memory_order(filtered(axis_ids(group.members.front().nest), is_kept), streams), loops);
  for (const Member& member : group.members) {
    for (const Access& access : member.accesses) {
      if (contains(scratch, access.buffer)) builder.keep_inside(access.buffer, access);
    }
  }
  for (const Member& member : group.members) builder.add(member);
  return {{std::move(builder).finish()}};
}

std::optional<Part> chained(const Part& first, const Part& second) {
  constexpr int nest_limit = 4;
  if (length(first.nests) + length(second.nests) > nest_limit) return std::nullopt;
  Part both;
  for (const Part* part : {&first, &second}) {
    if (part->lead != Part::Lead::rows) return std::nullopt;
    for (const Nest& nest : part->nests) {
      const auto is_bounded = [](const Axis& axis) {
        return provably_le(axis.extent, wanted_blocks) && axis.role != Role::ragged;
      };
      if (nest.work() > 2 * wanted_blocks || !std::ranges::all_of(nest.axes, is_bounded)) return std::nullopt;
      both.nests.push_back(nest);
    }
    both.guards.insert(both.guards.end(), part->guards.begin(), part->guards.end());
  }
  return both;
}

}  // namespace axfuse::cuda
