#include "fuse/group.h"

#include <ranges>

#include "fuse/scatter_plan.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// The places of an index that counts through a dimension of `size` exactly once; none for any other index.
std::vector<Place> places_in(const Nest& nest, const Index& index, int dimension, const Size& size) {
  std::vector<Place> places;
  Size stride = 1;
  while (places.size() < index.terms.size()) {
    const auto term = std::ranges::find(index.terms, stride, &Index::Term::coefficient);
    if (term == index.terms.end() || term->ref >= length(nest.axes)) return {};
    const Axis& axis = nest.axes[term->ref];
    places.push_back({axis.id, dimension, stride, axis.extent});
    stride *= axis.extent;
  }
  return index.offset == 0 && stride == size ? places : std::vector<Place>{};
}

Access access_of(const Nest& nest, const Instr& instr, const Buffer& buffer, double bytes) {
  std::vector<Index> indices = instr.indices;
  if (nest.routing && instr.is_store()) indices[nest.routing->dimension] = Index::of(length(nest.axes) - 1);
  Access access{instr.buffer, instr.is_store(), bytes};
  for (int dimension = 0; dimension < length(indices); ++dimension) {
    const std::vector<Place> places = places_in(nest, indices[dimension], dimension, buffer.shape[dimension]);
    // On a diagonal one axis runs over two dimensions, so it has no one place.
    const auto on_diagonal = [&](const Index::Term& term) {
      return std::ranges::count_if(indices, [&](const Index& index) { return index.coefficient(term.ref) != 0; }) > 1;
    };
    if (std::ranges::any_of(indices[dimension].terms, on_diagonal)) continue;
    access.places.insert(access.places.end(), places.begin(), places.end());
  }
  return access;
}

}  // namespace

const Place* Access::place_of(AxisId axis) const {
  const auto found = std::ranges::find(places, axis, &Place::axis);
  return found == places.end() ? nullptr : &*found;
}

Member::Member(int task, Nest nest, const std::vector<Buffer>& buffers)
    : task(task), nest(std::move(nest)), streams(streams_of(this->nest, buffers)) {
  for (const Instr& instr : this->nest.code) {
    if (!instr.touches_memory()) continue;
    accesses.push_back(access_of(this->nest, instr, buffers[instr.buffer], streams.at(accesses.size()).bytes));
  }
}

std::optional<int64_t> Member::unbroken_run(const std::vector<Stream>& some) const {
  const std::vector<AxisId> order = memory_order(axis_ids(nest), some);
  int64_t run = 1;
  for (const AxisId axis : std::views::reverse(order)) {
    const auto continues = [&](const Stream& s) { return s.stride(axis) == (s.stride(order.back()) == 0 ? 0 : run); };
    if (!std::ranges::all_of(some, continues)) return run;
    run *= nest.axes[nest.find(axis)].extent.hint();
  }
  return std::nullopt;
}

Group Group::of(int task, Nest nest, const Loops& loops) {
  const bool into_copies = !loops.costs.accelerator && !nest.routing && scatters_into_copies(nest, loops.buffers);
  Group group;
  group.shared = filtered(nest.axes, [&](const Axis& axis) {
    if (nest.is_product()) return axis.role == Role::parallel;
    return axis.role != Role::scanned && axis.role != Role::ragged && (axis.role != Role::scattered || into_copies);
  });
  group.members.emplace_back(task, std::move(nest), loops.buffers);
  return group;
}

double Group::work() const {
  double total = 0;
  for (const Member& member : members) total += member.nest.work();
  return total;
}

std::vector<Stream> Group::streams() const {
  std::vector<Stream> all;
  for (const Member& member : members) all.insert(all.end(), member.streams.begin(), member.streams.end());
  return all;
}

bool Group::uses_as(AxisId axis, Role role) const {
  return std::ranges::any_of(
      members, [&](const Member& member) { return member.nest.axes.at(member.nest.find(axis)).role == role; });
}

bool Group::keeps(AxisId axis) const { return !uses_as(axis, Role::reduced) && !uses_as(axis, Role::scattered); }

std::vector<Axis> Group::in_memory_order() const {
  const Nest& first = members.front().nest;
  const auto is_shared = [&](AxisId id) { return std::ranges::find(shared, id, &Axis::id) != shared.end(); };
  return transformed(memory_order(filtered(axis_ids(first), is_shared), streams()),
                     [&](AxisId id) { return first.axes[first.find(id)]; });
}

std::vector<Axis> Group::kept_in_memory_order() const {
  return filtered(in_memory_order(), [&](const Axis& axis) { return keeps(axis.id); });
}

bool conflict(const Access& a, const Access& b, const std::vector<Buffer>& buffers) {
  if (a.buffer != b.buffer) return false;
  return a.writes != b.writes || (a.writes && !buffers[a.buffer].in_pieces);
}

}  // namespace axfuse
