#include "fuse/streaming.h"

#include <map>
#include <set>

#include "fuse/grain.h"
#include "fuse/nest_builder.h"
#include "ir/launch.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// A result below this share of the traffic is not worth a copy.
constexpr double worthwhile_share = 1.0 / 16;
/// Arithmetic beyond this hides the slower writes to memory, unless they wait for a copy of their own.
constexpr double busy_cost_per_byte = 4.75;
/// The traffic at which streaming then starts, as a share of the cache.
constexpr double covered_share = 0.75;
constexpr double busy_copy_share = 1.5;
/// A copy of its own must find a tile's result in the cache.
constexpr double staged_tile_bytes = 512 * 1024;
constexpr int64_t long_row_bytes = 1024;
/// Code this short is cheap to repeat for the ends of a row, in case it starts within a line.
constexpr size_t short_formula = 8;
/// Rows this short are written many at a time.
constexpr int64_t interleaved_limit = 4;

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

/// 1 where a result has at least this share of its typical size, and otherwise 0. Traffic is taken to grow with it.
Size reaches(double share, const Buffer& result) {
  const auto least_elements = static_cast<int64_t>(estimate(result.shape) * share);
  return min(floor_div(product(result.shape), std::max<int64_t>(least_elements, 1)), 1);
}

/// Whether a nest works on short rows, most of which start within a cache line.
bool splits_lines(const Member& member, DType result) {
  const int64_t row = member.unbroken_run(member.streams).value_or(0);
  const int64_t bytes = row * byte_size(result);
  const int64_t rows_at_once = row < bundled_row_limit ? rows_in_bundle : 1;
  return row > interleaved_limit && bytes < long_row_bytes && rows_at_once * bytes % cache_line != 0;
}

/// Whether the rows of a transpose's blocks, which follow each other along an axis that is read in order, start lines.
bool block_rows_start_lines(const Member& member, BufferId result, const Loops& loops) {
  const Stream& written = *std::ranges::find(member.streams, result, &Stream::buffer);
  const auto starts_lines = [&](const std::pair<AxisId, int64_t>& step) {
    const int64_t stride = written.stride(step.first);
    return step.second != 1 || stride == 1 || stride * byte_size(loops.buffers[result].dtype) % cache_line == 0;
  };
  return std::ranges::all_of(member.streams,
                             [&](const Stream& s) { return std::ranges::all_of(s.strides, starts_lines); });
}

}  // namespace

bool transposes(const Member& member) {
  const std::vector<AxisId> order = memory_order(axis_ids(member.nest), member.streams);
  return !order.empty() &&
         std::ranges::any_of(member.streams, [&](const Stream& s) { return s.stride(order.back()) >= 16; });
}

bool rows_start_lines(const Nest& nest, const Instr& store) {
  const Index& index = store.indices[0];
  return std::ranges::all_of(index.terms, [&](const Index::Term& term) {
    const int64_t step = term.coefficient.hint();
    return step <= interleaved_limit || nest.extent_of(term.ref).hint() == 1 ||
           step * byte_size(store.dtype) % cache_line == 0;
  });
}

Ref store_to_align(const Nest& nest, int axis) {
  const Ref store = position_of(transformed(nest.code, std::mem_fn(&Instr::write)), Write::stream);
  if (store == length(nest.code) || nest.has(Role::reduced) || nest.code[store].indices[0].coefficient(axis) != 1)
    return -1;
  const bool is_short_formula = nest.code.size() <= nest.axes.size() + short_formula;
  const bool is_long = nest.axes[axis].extent.hint() * byte_size(nest.code[store].dtype) >= long_row_bytes;
  return is_long && (is_short_formula || !rows_start_lines(nest, nest.code[store])) ? store : -1;
}

bool spoils_streaming(const Member& member, DType result, const Costs& costs) {
  return transposes(member) ? costs.block_lanes * byte_size(result) < cache_line : splits_lines(member, result);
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
  if (group.shared.empty()) return;
  for (const auto& [id, write] : writes) {
    const DType dtype = loops.buffers[id].dtype;
    int accesses = 0;
    bool copy_merges = true;
    bool is_aligned = true;
    bool is_streamed = false;
    bool has_ragged_rows = false;
    for (const Member& member : group.members) {
      const auto own = std::ranges::count(member.streams, id, &Stream::buffer);
      if (own == 0) continue;
      is_streamed |= member.nest.code.back().buffer == id && member.nest.code.back().write == Write::stream;
      has_ragged_rows |= splits_lines(member, dtype);
      accesses += static_cast<int>(own);
      copy_merges &= accesses == 1 && !member.nest.has(Role::scanned) && !spoils_streaming(member, dtype, loops.costs);
      is_aligned &= !transposes(member) || block_rows_start_lines(member, id, loops);
    }
    const bool is_light = effort <= busy_cost_per_byte * traffic && !(has_ragged_rows && accesses == 1);
    const double share = is_light ? 1 : (copy_merges ? covered_share : busy_copy_share);
    const double threshold = share * static_cast<double>(loops.costs.streaming_traffic);
    if (traffic < threshold || !is_aligned || is_streamed) continue;
    const double bytes = estimate(loops.buffers[id].shape) * byte_size(dtype);
    if (bytes < worthwhile_share * traffic) continue;
    if (!copy_merges && bytes > staged_tile_bytes * grain_of(group.shared, group.streams(), 1).tiles) continue;
    stream_result(group, write, reaches(threshold / traffic, loops.buffers[id]), loops);
  }
}

void stream_pieces(Group& group, const std::vector<bool>& outside, const Loops& loops) {
  std::set<BufferId> read;
  for (const Stream& stream : group.streams()) {
    if (!stream.writes) read.insert(stream.buffer);
  }
  for (Member& member : group.members) {
    if (member.nest.is_product() || transposes(member)) continue;
    Instr& store = member.nest.code.back();
    if (!store.assigns()) continue;
    const Buffer& buffer = loops.buffers[store.buffer];
    if (!buffer.in_pieces || !outside[store.buffer] || read.contains(store.buffer)) continue;
    // About as much is read as written.
    const double traffic = 2 * estimate(buffer.shape) * byte_size(buffer.dtype);
    const auto threshold = static_cast<double>(loops.costs.streaming_traffic);
    const std::optional<int64_t> row = member.unbroken_run(member.streams);
    if (traffic < threshold || (row && *row * byte_size(buffer.dtype) < long_row_bytes)) continue;
    store.write = Write::stream;
    member.nest.streams = reaches(threshold / traffic, buffer);
  }
}

}  // namespace axfuse
