#include "export/bounds.h"

#include <set>

#include "ir/support.h"

namespace axfuse {
namespace {

class Bounder {
 public:
  explicit Bounder(Graph& graph) : graph_(graph) {
    for (const Assumption& assumption : graph.assumptions) {
      if (assumption.right == 0) assumed_.insert(assumption.left.text());
    }
  }

  void bound(const Node& node) {
    origin_ = node.origin;
    const auto operand = [&](int k) -> const Shape& { return graph_[node.operands[k]].shape; };
    for (const Size& size : node.shape) expect_at_most(0, size, {});
    for (const Size& stride : node.strides()) expect_at_most(0, stride, node.shape);
    std::visit(Overloaded{
                   [&](const View& view) { bound_map(view.source, node.shape, operand(0)); },
                   [&](const Overlay& overlay) { bound_map(overlay.region, operand(1), node.shape); },
                   [&](const Gather& gather) { bound_axes(gather.coordinates, node.shape, operand(0)); },
                   [&](const Scatter& scatter) { bound_axes(scatter.coordinates, operand(1), node.shape); },
                   [&](const Reshape&) { expect_at_most(product(node.shape), product(operand(0)), {}); },
                   [](const auto&) {},
               },
               node.primitive);
  }

 private:
  /// `low <= high`, wherever a tensor of `shape` has elements.
  void expect_at_most(const Size& low, const Size& high, const Shape& shape) {
    if (provably_le(low, high) || product(shape) == 0) return;
    require(!(low - high).is_static(), "an access reaches outside its tensor");
    const Size excess = max(low - high, 0) * min(product(shape), 1);
    if (assumed_.insert(excess.text()).second)
      graph_.assumptions.push_back({excess, 0, origin_, "an axis is shorter by {value} than tracing assumed"});
  }

  void bound_map(const IndexMap& map, const Shape& from, const Shape& into) {
    for (int k = 0; k < length(map); ++k) {
      Size low = map[k].offset;
      Size high = low;
      for (int axis = 0; axis < length(from); ++axis) {
        low += min(map[k].steps[axis], 0) * (from[axis] - 1);
        high += max(map[k].steps[axis], 0) * (from[axis] - 1);
      }
      expect_at_most(0, low, from);
      expect_at_most(high + 1, into[k], from);
    }
  }

  void bound_axes(const std::vector<Coordinate>& coordinates, const Shape& from, const Shape& into) {
    for (int k = 0; k < length(coordinates); ++k) {
      if (coordinates[k].kind == Coordinate::Kind::axis) expect_at_most(from[coordinates[k].source], into[k], from);
    }
  }

  Graph& graph_;
  std::set<std::string> assumed_;
  int origin_ = 0;
};

}  // namespace

void assume_bounds(Graph& graph) {
  Bounder bounder(graph);
  for (const Node& node : graph.nodes) bounder.bound(node);
}

}  // namespace axfuse
