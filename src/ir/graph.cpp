#include "ir/graph.h"

#include "ir/print.h"
#include "ir/support.h"
#include "ir/verify.h"

namespace axfuse {

namespace {

bool is_frozen(const Graph& graph, const Node& node) {
  if (const auto* input = node.as<Input>()) return input->frozen;
  const auto is_fixed = [](const Affine& map) { return map.offset.is_static() && is_static(map.steps); };
  const auto* iota = node.as<Iota>();
  const auto* view = node.as<View>();
  const auto* overlay = node.as<Overlay>();
  const auto* check = node.as<Check>();
  return !node.is<External, Store>() && is_static(node.shape) &&
         std::ranges::all_of(node.operands, [&](NodeId id) { return graph[id].frozen; }) &&
         (iota == nullptr || is_fixed(iota->value)) &&
         (view == nullptr || std::ranges::all_of(view->source, is_fixed)) &&
         (overlay == nullptr || std::ranges::all_of(overlay->region, is_fixed)) &&
         (check == nullptr || check->failure.bound.is_static());
}

}  // namespace

const HostValue* Node::host_value() const {
  if (const auto* input = as<Input>()) return &input->value;
  if (const auto* external = as<External>()) return &external->value;
  return nullptr;
}

bool Node::is_held_by_host() const {
  const auto* materialize = as<Materialize>();
  return host_value() != nullptr || (materialize != nullptr && materialize->strides);
}

Shape Node::strides() const {
  if (const HostValue* held = host_value()) return held->strides;
  return is_held_by_host() ? *as<Materialize>()->strides : Shape{};
}

bool Node::has_effect() const {
  const auto* external = as<External>();
  return external != nullptr ? external->ordered || external->mutates : is<Check, Store>();
}

NodeId Graph::add(Node node) {
  try {
    verify(*this, node);
  } catch (const InternalError& error) {
    fail("{}: {} (from {})", text(node), error.what(), origins[node.origin].op);
  }
  node.frozen = is_frozen(*this, node);
  nodes.push_back(std::move(node));
  return length(nodes) - 1;
}

IndexMap identity_map(int rank) {
  IndexMap map(rank, Affine{0, Shape(rank, 0)});
  for (int axis = 0; axis < rank; ++axis) map[axis].steps[axis] = 1;
  return map;
}

IndexMap compose(const IndexMap& outer, const IndexMap& inner, int rank) {
  return transformed(outer, [&](const Affine& coordinate) {
    Affine result{coordinate.offset, Shape(rank, 0)};
    for (int middle = 0; middle < length(inner); ++middle) {
      const Size& step = coordinate.steps[middle];
      result.offset += step * inner[middle].offset;
      for (int axis = 0; axis < rank; ++axis) result.steps[axis] += step * inner[middle].steps[axis];
    }
    return result;
  });
}

}  // namespace axfuse
