#include "fuse/layout.h"

#include "fuse/digits.h"
#include "ir/support.h"

namespace axfuse {
namespace {

Shape strides_in_order(const Shape& shape, const std::vector<int>& outer_to_inner) {
  const Shape ordered =
      contiguous_strides(transformed(outer_to_inner, [&](int dimension) { return shape[dimension]; }));
  Shape strides(shape.size());
  for (int k = 0; k < length(shape); ++k) strides[outer_to_inner[k]] = ordered[k];
  return strides;
}

}  // namespace

int64_t Stream::stride(AxisId axis) const {
  const auto found = std::ranges::find(strides, axis, &std::pair<AxisId, int64_t>::first);
  return found == strides.end() ? 0 : found->second;
}

std::vector<Stream> streams_of(const Nest& nest, const std::vector<Buffer>& buffers) {
  const std::vector<AxisSet> varies = dependences(nest);
  std::vector<Stream> streams;
  for (const Instr& instr : nest.code) {
    if (!instr.touches_memory()) continue;
    const Buffer& buffer = buffers[instr.buffer];
    if (buffer.strides.size() != buffer.shape.size()) continue;
    Stream stream{instr.buffer, instr.is_store()};
    if (nest.is_product() && !instr.is_store())
      stream.factor = &instr == nest.panel_load() ? Stream::Factor::panels : Stream::Factor::rows;
    AxisSet moving;
    const Index flat = flat_index(nest, instr.indices, buffer.strides);
    for (const auto& [ref, coefficient] : (instr.is_store() ? flat : away_from_borders(nest, flat)).terms) {
      moving |= varies[ref];
      if (ref < length(nest.axes)) stream.strides.emplace_back(nest.axes[ref].id, std::abs(coefficient.hint()));
    }
    stream.bytes = byte_size(buffer.dtype) * std::min(estimated_volume(nest, moving), estimate(buffer.shape));
    if (nest.routing && stream.writes) {
      stream.strides.emplace_back(nest.axes.back().id, buffer.strides[nest.routing->dimension].hint());
    }
    streams.push_back(std::move(stream));
  }
  return streams;
}

std::vector<AxisId> memory_order(std::vector<AxisId> axes, std::vector<Stream> streams) {
  // A store that misses the cache costs a read as well.
  std::ranges::stable_sort(streams, std::greater(), [](const Stream& s) { return s.bytes * (s.writes ? 1.5 : 1); });
  const auto compare = [&](AxisId a, AxisId b) -> int64_t {
    for (const Stream& stream : streams) {
      const int64_t first = stream.stride(a);
      const int64_t second = stream.stride(b);
      if (first != 0 && second != 0 && first != second) return first - second;
    }
    return 0;
  };
  // An insertion sort, since opinions of different streams need not be transitive.
  for (int next = 1; next < length(axes); ++next) {
    int place = next;
    for (int earlier = next - 1; earlier >= 0; --earlier) {
      const int64_t opinion = compare(axes[next], axes[earlier]);
      if (opinion < 0) break;
      if (opinion > 0) place = earlier;
    }
    std::rotate(axes.begin() + place, axes.begin() + next, axes.begin() + next + 1);
  }
  return axes;
}

std::vector<AxisId> axis_ids(const Nest& nest) {
  return transformed(nest.axes, [](const Axis& axis) { return axis.id; });
}

Shape dense_strides(const Shape& shape, const Shape& like) {
  std::vector<int> order = count_to(length(shape));
  std::ranges::stable_sort(order, std::greater(), [&](int dimension) { return like[dimension].hint(); });
  return strides_in_order(shape, order);
}

Shape natural_strides(const Nest& nest, const Instr& store, const std::vector<Buffer>& buffers) {
  const std::vector<AxisId> loops = memory_order(axis_ids(nest), streams_of(nest, buffers));
  const auto depth = [&](int dimension) {
    int deepest = -1;
    for (const Index::Term& term : store.indices[dimension].terms) {
      if (term.ref < length(nest.axes)) deepest = std::max(deepest, position_of(loops, nest.axes[term.ref].id));
    }
    return deepest;
  };
  // Dimensions that no loop walks stay where they are; the others trade places.
  std::vector<int> order = count_to(length(store.indices));
  const std::vector<int> walked = filtered(order, [&](int dimension) { return depth(dimension) >= 0; });
  std::vector<int> sorted = walked;
  std::ranges::sort(sorted, {}, depth);
  for (int k = 0; k < length(walked); ++k) order[walked[k]] = sorted[k];
  return strides_in_order(buffers[store.buffer].shape, order);
}

}  // namespace axfuse
