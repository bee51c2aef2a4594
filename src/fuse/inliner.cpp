#include "fuse/inliner.h"

#include "ir/print.h"
#include "ir/support.h"

namespace axfuse {

Position mapped(const IndexMap& map, const Position& at) {
  return transformed(map,
                     [&](const Affine& coordinate) { return dot(at, coordinate.steps) + Index{coordinate.offset}; });
}

Ref Inliner::value(NodeId id, const Position& at) {
  const Node& node = graph_[id];
  if (buffers_[id] >= 0) return builder_.load(buffers_[id], node.dtype, at);
  for (const auto& [position, ref] : known_[id]) {
    if (position == at) return ref;
  }
  const Ref ref = compute(node, at);
  known_[id].emplace_back(at, ref);
  return ref;
}

Ref Inliner::compute(const Node& node, const Position& at) {
  if (const auto* constant = node.as<Constant>()) return builder_.literal(constant->value, node.dtype);
  if (const auto* iota = node.as<Iota>()) return builder_.index_value(mapped({iota->value}, at)[0]);
  const NodeId first = node.operands.at(0);
  if (const auto* view = node.as<View>()) return value(first, mapped(view->source, at));
  if (node.is<Reshape>()) return value(first, before_reshape(graph_[first].shape, node.shape, at));
  if (node.is<Materialize>()) return value(first, at);
  builder_.credit(node.origin);
  if (const auto* gather = node.as<Gather>()) return value(first, indexed_position(node, gather->coordinates, at));
  const auto* map = node.as<Map>();
  if (map == nullptr) fail("{} cannot be recomputed", text(node));
  return builder_.apply(map->op, transformed(node.operands, [&](NodeId id) { return value(id, at); }), node.dtype);
}

Position Inliner::indexed_position(const Node& node, const std::vector<Coordinate>& coordinates, const Position& at) {
  const Shape& shape = graph_[node.operands[0]].shape;
  return transformed(count_to(length(shape)), [&](int axis) {
    const auto [kind, source] = coordinates[axis];
    if (kind == Coordinate::Kind::axis) return at[source];
    return builder_.bound(value(node.operands[source], at), shape[axis], kind == Coordinate::Kind::wrapped_index);
  });
}

Position Inliner::before_reshape(const Shape& from, const Shape& into, const Position& at) {
  Position result(from.size());
  // Runs of axes with equal element counts are independent. Taken from the end, each is as short as it can be.
  int old_end = length(from);
  int new_end = length(into);
  while (old_end > 0) {
    int old_start = old_end;
    int new_start = new_end;
    Size old_count = 1;
    Size new_count = 1;
    Index flat;
    do {
      const bool grow_new = old_start == 0 || (old_count != 1 && !exact_div(new_count, old_count));
      if (grow_new && new_start > 0) {
        flat = flat + at[--new_start] * new_count;
        new_count *= into[new_start];
      } else {
        old_count *= from[--old_start];
      }
    } while (old_count != new_count && (old_start > 0 || new_start > 0));

    Size divisor = 1;
    for (int axis = old_end - 1; axis >= old_start; --axis) {
      result[axis] = builder_.digit(flat, divisor, from[axis], divisor * from[axis] != old_count);
      divisor *= from[axis];
    }
    old_end = old_start;
    new_end = new_start;
  }
  return result;
}

}  // namespace axfuse
