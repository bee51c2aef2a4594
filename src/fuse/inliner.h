#pragma once

#include <unordered_map>

#include "fuse/nest_builder.h"
#include "ir/graph.h"

namespace axfuse {

using Position = std::vector<Index>;

/// Turns "this node at this position" into instructions, down to loads of the values that have a buffer.
class Inliner {
 public:
  /// `buffers[node]` is negative for a node that is to be recomputed.
  Inliner(const Graph& graph, const std::vector<BufferId>& buffers, NestBuilder& builder)
      : graph_(graph), buffers_(buffers), builder_(builder) {}

  Ref value(NodeId id, const Position& at);

  /// The position in the indexed operand of a gather or scatter.
  Position indexed_position(const Node& node, const std::vector<Coordinate>& coordinates, const Position& at);

 private:
  Ref compute(const Node& node, const Position& at);
  Position before_reshape(const Shape& from, const Shape& into, const Position& at);

  const Graph& graph_;
  const std::vector<BufferId>& buffers_;
  NestBuilder& builder_;
  std::unordered_map<NodeId, std::vector<std::pair<Position, Ref>>> known_;
};

[[nodiscard]] Position mapped(const IndexMap& map, const Position& at);

}  // namespace axfuse
