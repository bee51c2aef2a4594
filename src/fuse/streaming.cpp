#include "fuse/streaming.h"

#include <map>

#include "fuse/nest_builder.h"

#include "ir/support.h"

namespace axfuse {
namespace {

/// A result below this share of the traffic is not worth a copy.
constexpr double worthwhile_share = 1.0 / 16;
/// Arithmetic beyond this hides the wait for lines that the last cache still partly holds.
constexpr double busy_cost_per_byte = 4.75;

/// A nest that copies the part of a buffer that belongs to a tile. Empty unless tiles own whole parts of it.
std::optional<Nest> tile_copy(const Group& group, const Access& write, BufferId from, Loops& loops) {
  std::vector<Place> shared;
  for (const Axis& axis : group.shared) {
    const Place* place = write.place_of(axis.id);
    if (place == nullptr) return std::nullopt;
    shared.push_back(*place);
  }
  std::ranges::sort(shared, {}, [](const Place& place) { return place.stride.hint(); });
  const Buffer& buffer = loops.buffers[write.buffer];
  std::vector<Axis> axes;
  std::vector<Index> at(buffer.shape.size());
  for (int dimension = 0; dimension < length(at); ++dimension) {
    Size stride = 1;
    const auto add_axis = [&](AxisId id, const Size& extent) {
      if (extent == 1) return;
      at[dimension] = at[dimension] + Index::of(length(axes)) * std::exchange(stride, stride * extent);
      axes.push_back({id, extent});
    };
    for (const Place& place : shared) {
      if (place.dimension != dimension) continue;
      add_axis(loops.new_axis(), floor_div(place.stride, stride));
      add_axis(place.axis, place.extent);
    }
    add_axis(loops.new_axis(), floor_div(buffer.shape[dimension], stride));
  }
  NestBuilder builder(axes);
  builder.store(write.buffer, at, builder.load(from, buffer.dtype, at), Write::stream);
  return std::move(builder).finish();
}

void stream_result(Group& group, const Access& write, const Size& streams, Loops& loops) {
  const Buffer result = loops.buffers[write.buffer];
  const BufferId staged =
      loops.add({result.dtype, result.shape, dense_strides(result.shape, result.strides), -1, result.in_pieces});
  std::optional<Nest> copy = tile_copy(group, write, staged, loops);
  if (!copy) return;
  copy->streams = streams;
  int last_writer = 0;
  for (int k = 0; k < length(group.members); ++k) {
    Member& member = group.members[k];
    if (std::ranges::find(member.accesses, write.buffer, &Access::buffer) == member.accesses.end()) continue;
    for (Instr& instr : member.nest.code) {
      if (instr.buffer != write.buffer) continue;
      instr.buffer = staged;
      if (instr.is_store()) last_writer = k;
    }
    member = Member(member.task, std::move(member.nest), loops.buffers);
  }
  const int task = group.members[last_writer].task;
  group.members.emplace(group.members.begin() + last_writer + 1, task, std::move(*copy), loops.buffers);
}

}  // namespace

bool transposes(const Member& member) {
  const std::vector<AxisId> order = memory_order(axis_ids(member.nest), member.streams);
  return !order.empty() &&
         std::ranges::any_of(member.streams, [&](const Stream& s) { return s.stride(order.back()) >= 16; });
}

void stage_scattered_results(Group& group, const std::vector<BufferId>& results, Loops& loops) {
  constexpr double staged_bytes = 16 * 1024;
  const Size tiles = product(transformed(group.shared, std::mem_fn(&Axis::extent)));
  if (!std::ranges::all_of(group.shared, [&](const Axis& axis) { return group.keeps(axis.id); })) return;
  std::map<BufferId, Access> writes;
  for (const Member& member : group.members) {
    const Access& write = member.accesses.empty() ? Access{} : member.accesses.back();
    if (!member.nest.has(Role::scattered) || !contains(results, write.buffer)) continue;
    const Buffer& buffer = loops.buffers[write.buffer];
    const Size bytes = floor_div(product(buffer.shape), tiles) * byte_size(buffer.dtype);
    if (bytes.is_static() && estimate(bytes) <= staged_bytes) writes.emplace(write.buffer, write);
  }
  for (const auto& [id, write] : writes) stream_result(group, write, 0, loops);
}

void stream_results(Group& group, const std::vector<BufferId>& results, const std::vector<bool>& outside,
                    Loops& loops) {
  std::map<BufferId, double> touched;
  std::map<BufferId, Access> writes;
  for (const Member& member : group.members) {
    if (member.nest.has(Role::scattered) || member.nest.is_product()) return;
    for (const Access& access : member.accesses) {
      if (!outside[access.buffer]) continue;
      touched[access.buffer] += access.bytes;
      if (access.writes && contains(results, access.buffer)) writes.emplace(access.buffer, access);
    }
  }
  double traffic = 0;
  for (const auto& [id, bytes] : touched)
    traffic += std::min(bytes, estimate(loops.buffers[id].shape) * byte_size(loops.buffers[id].dtype));
  double effort = 0;
  for (const Member& member : group.members) effort += member.nest.work() * member.nest.cost();
  const double threshold = static_cast<double>(streaming_bytes) * (effort > busy_cost_per_byte * traffic ? 2 : 1);
  if (traffic < threshold || group.shared.empty()) return;
  for (const auto& [id, write] : writes) {
    const Size elements = product(loops.buffers[id].shape);
    const double estimated = estimate(loops.buffers[id].shape);
    if (estimated * byte_size(loops.buffers[id].dtype) < worthwhile_share * traffic) continue;
    // With symbolic sizes, the traffic is taken to grow with the result.
    const auto least_elements = static_cast<int64_t>(estimated * threshold / traffic);
    stream_result(group, write, min(floor_div(elements, std::max<int64_t>(least_elements, 1)), 1), loops);
  }
}

}  // namespace axfuse
