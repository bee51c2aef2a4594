#pragma once

#include <functional>

#include "ir/graph.h"

namespace axfuse {

/// Adds a node, whose operands are already the new graph's, or a replacement for it, and returns the new id.
using Placer = std::function<NodeId(Graph& into, Node node, NodeId old)>;

/// A graph of the nodes that `outputs` and `kept` need. What only the operands of a node that `is_cut` need is left
/// out, and `place` must replace such a node.
[[nodiscard]] Graph rebuild(const Graph& graph, const std::vector<NodeId>& outputs, const std::vector<NodeId>& kept,
                            const Placer& place, const std::function<bool(NodeId)>& is_cut = {});

}  // namespace axfuse
