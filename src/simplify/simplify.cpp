#include "simplify/simplify.h"

#include <unordered_map>

#include "ir/print.h"
#include "ir/rebuild.h"
#include "ir/support.h"
#include "simplify/rewrites.h"

namespace axfuse {
namespace {

/// Copies the live nodes and all inputs.
Graph rebuild(const Graph& graph, const Placer& place) {
  const auto is_kept = [&](NodeId id) { return graph[id].has_effect() || graph[id].is<Input>(); };
  return rebuild(graph, graph.outputs, filtered(count_to(length(graph.nodes)), is_kept), place);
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
