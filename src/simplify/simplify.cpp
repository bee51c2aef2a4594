#include "simplify/simplify.h"

#include <unordered_map>

#include "ir/print.h"
#include "ir/support.h"
#include "simplify/rewrites.h"

namespace axfuse {
namespace {

/// Copies the live nodes. `place(result, node, old_id)` gets each with its operands translated and returns its new id.
template <typename Place>
Graph rebuild(const Graph& graph, Place place) {
  std::vector<bool> live(graph.nodes.size());
  for (const NodeId id : graph.outputs) live[id] = true;
  for (NodeId id = length(graph.nodes) - 1; id >= 0; --id) {
    if (graph[id].has_effect() || graph[id].is<Input>()) live[id] = true;
    if (!live[id]) continue;
    for (const NodeId operand : graph[id].operands) live[operand] = true;
  }

  Graph result{{}, {}, graph.origins, graph.assumptions, graph.symbol_count, graph.on_gpu, graph.products};
  std::vector<NodeId> renamed(graph.nodes.size());
  for (NodeId id = 0; id < length(graph.nodes); ++id) {
    if (!live[id]) continue;
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = renamed[operand];
    renamed[id] = place(result, std::move(node), id);
  }
  result.outputs = transformed(graph.outputs, [&](NodeId id) { return renamed[id]; });
  return result;
}

/// A repeated check can only fail where the first already has, so it is merged like a value.
Graph merge_common_subexpressions(const Graph& graph) {
  std::unordered_map<std::string, NodeId> known;
  return rebuild(graph, [&](Graph& result, Node node, NodeId) {
    const auto* copy = node.as<Materialize>();
    if (node.is<Input, External, Store>() || (copy != nullptr && !copy->row_major)) return result.add(std::move(node));
    const auto [entry, is_new] = known.try_emplace(text(node), length(result.nodes));
    return is_new ? result.add(std::move(node)) : entry->second;
  });
}

Graph drop_dead_code(const Graph& graph) {
  return rebuild(graph, [](Graph& result, Node node, NodeId) { return result.add(std::move(node)); });
}

Graph apply_rewrites(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  return rebuild(graph, [&](Graph& result, Node node, NodeId id) {
    const auto sole_use = transformed(graph[id].operands, [&](NodeId operand) {
      return uses[operand] == std::ranges::count(graph[id].operands, operand);
    });
    const std::optional<Tensor> replacement = rewrite({&result, node.origin}, node, sole_use);
    return replacement ? replacement->id() : result.add(std::move(node));
  });
}

}  // namespace

Graph simplify(const Graph& graph) {
  const Graph merged = drop_dead_code(merge_common_subexpressions(graph));
  return drop_dead_code(merge_common_subexpressions(apply_rewrites(merged)));
}

}  // namespace axfuse
