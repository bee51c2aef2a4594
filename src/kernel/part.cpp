#include "kernel/part.h"

#include "fuse/digits.h"
#include "fuse/grain.h"
#include "fuse/nest_builder.h"
#include "ir/support.h"
#include "kernel/collapse.h"
#include "kernel/partials.h"
#include "kernel/sweeps.h"

namespace axfuse {
namespace {

Part whole_part(const Member& member, std::vector<AxisId> rows, Loops& loops) {
  PartBuilder builder(std::move(rows), false, loops);
  builder.add(member);
  return std::move(builder).finish();
}

/// One part for the whole group, if the axes that its nests share give enough rows.
std::optional<Part> joint_part(const Group& group, const std::vector<BufferId>& scratch, Loops& loops) {
  const std::vector<Axis> kept = filtered(group.shared, [&](const Axis& axis) { return group.keeps(axis.id); });
  const std::vector<Stream> streams = group.streams();
  if (!grain_of(kept, streams, group.work(), loops.costs).is_acceptable(loops.costs)) return std::nullopt;
  const auto is_kept = [&](AxisId id) { return std::ranges::find(kept, id, &Axis::id) != kept.end(); };
  PartBuilder builder(memory_order(filtered(axis_ids(group.members.front().nest), is_kept), streams), false, loops);
  for (const Member& member : group.members) {
    for (const Access& access : member.accesses) {
      if (contains(scratch, access.buffer)) builder.keep_inside(access.buffer, access);
    }
  }
  for (const Member& member : group.members) builder.add(member);
  return std::move(builder).finish();
}

}  // namespace

PartBuilder::PartBuilder(std::vector<AxisId> rows, bool ordered, Loops& loops)
    : rows_(std::move(rows)), ordered_(ordered), loops_(loops) {
  part_.row_axes = length(rows_);
}

void PartBuilder::lead_with(Part::Lead lead, const Size& extent) {
  part_.lead = lead;
  lead_ = Axis{loops_.new_axis(), extent};
  ++part_.row_axes;
}

void PartBuilder::keep_inside(BufferId buffer, const Access& access) {
  const auto cuts = transformed(rows_, [](AxisId id) { return Cut{id, {}, {1, 1}}; });
  part_.scratch[buffer] = layouts_.try_emplace(buffer, loops_.buffers[buffer], access, cuts).first->second.elements();
}

void PartBuilder::add(const Member& member, const std::function<void(Instr&)>& redirect) {
  const Nest& nest = member.nest;
  std::vector<int> order = transformed(rows_, [&](AxisId id) { return nest.find(id); });
  for (const int k : loop_order(member)) add_unique(order, k);
  std::vector<Axis> axes;
  if (lead_) axes.push_back(*lead_);
  std::vector<Index> positions(order.size());
  for (const int k : order) {
    positions[k] = Index::of(length(axes));
    axes.push_back(nest.axes[k]);
    if (axes.back().role == Role::scattered && !ordered_) axes.back().role = Role::parallel;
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

Part PartBuilder::finish() && {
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

void PartBuilder::flatten(const Nest& nest, Instr& access) const {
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

std::vector<AxisId> axes_with(const Member& member, std::initializer_list<Role> roles) {
  const std::vector<Axis>& axes = member.nest.axes;
  return transformed(filtered(loop_order(member), [&](int k) { return contains(roles, axes[k].role); }),
                     [&](int k) { return axes[k].id; });
}

Size extent_of(const Nest& nest, const std::vector<AxisId>& axes) {
  return product(transformed(axes, [&](AxisId id) { return nest.axes[nest.find(id)].extent; }));
}

PartSequence in_chunks(const Member& member, std::vector<AxisId> rows, const Size& chunks, Loops& loops) {
  if (chunks == 1) return {{whole_part(member, std::move(rows), loops)}};
  PartBuilder builder(std::move(rows), false, loops);
  builder.lead_with(Part::Lead::chunks, chunks);
  std::vector<Part> merges;
  builder.add(member, [&](Instr& store) {
    if (!store.reduces()) return;
    const Partials partials = make_partials(store, chunks, loops);
    const Member& merge = partials.merge.members.front();
    merges.push_back(whole_part(merge, axes_with(merge, {Role::parallel}), loops));
    merges.back().nests[0].origins = member.nest.origins;
    store.buffer = partials.copies;
    store.indices.insert(store.indices.begin(), Index::of(0));
  });
  return {{std::move(builder).finish()}, std::move(merges)};
}

PartSequence parts_of(const Group& group, const std::vector<BufferId>& scratch, bool ordered, Loops& loops,
                      const std::function<PartSequence(const Member&)>& alone) {
  const auto scatters = [](const Member& member) { return member.nest.has(Role::scattered); };
  if (group.members.size() > 1 && !(ordered && std::ranges::any_of(group.members, scatters))) {
    if (std::optional<Part> part = joint_part(group, scratch, loops)) return {{std::move(*part)}};
  }
  PartSequence sequence;
  for (const Member& member : group.members) std::ranges::move(alone(member), std::back_inserter(sequence));
  return sequence;
}

}  // namespace axfuse
