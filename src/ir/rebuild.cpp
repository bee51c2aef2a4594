#include "ir/rebuild.h"

#include "ir/support.h"

namespace axfuse {

Graph rebuild(const Graph& graph, const std::vector<NodeId>& outputs, const std::vector<NodeId>& kept,
              const Placer& place, const std::function<bool(NodeId)>& is_cut) {
  std::vector<bool> live(graph.nodes.size());
  for (const std::vector<NodeId>* roots : {&outputs, &kept}) {
    for (const NodeId id : *roots) live[id] = true;
  }
  for (NodeId id = length(graph.nodes) - 1; id >= 0; --id) {
    if (!live[id] || (is_cut && is_cut(id))) continue;
    for (const NodeId operand : graph[id].operands) live[operand] = true;
  }

  Graph result{GraphContext(graph)};
  std::vector<NodeId> renamed(graph.nodes.size());
  for (NodeId id = 0; id < length(graph.nodes); ++id) {
    if (!live[id]) continue;
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = renamed[operand];
    renamed[id] = place(result, std::move(node), id);
  }
  result.outputs = transformed(outputs, [&](NodeId id) { return renamed[id]; });
  return result;
}

}  // namespace axfuse
