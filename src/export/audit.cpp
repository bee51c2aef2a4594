#include "export/audit.h"

#include <set>

#include "export/plain_host.h"

namespace axfuse {
namespace {

/// Far above any real tensor, and low enough that no product of a size and a stride wraps unnoticed.
constexpr double largest_count = 1e15;

class Auditor {
 public:
  explicit Auditor(FrozenGraph& frozen) : frozen_(frozen), graph_(frozen.graph), defined_(graph_.symbol_count) {}

  void run() {
    const auto inputs = filtered(count_to(length(graph_.nodes)), [&](NodeId id) { return graph_[id].is<Input>(); });
    require(inputs.size() == frozen_.offsets.size(), "each input needs an offset or none");
    // In the order in which a program receives them.
    for (const HostValue::Kind kind : {HostValue::Kind::integer, HostValue::Kind::tensor}) {
      for (const NodeId id : inputs) {
        if (graph_[id].host_value()->kind == kind) define(graph_[id]);
      }
    }
    for (const Node& node : graph_.nodes) check(node);
    for (int k = 0; k < length(inputs); ++k) check_weight(graph_[inputs[k]], frozen_.offsets[k]);
    for (const NodeId id : graph_.outputs)
      require(id >= 0 && id < length(graph_.nodes) && graph_[id].is_held_by_host(), "an output is not an object");
    for (const Assumption& assumption : graph_.assumptions) {
      require(assumption.origin >= 0 && assumption.origin < length(graph_.origins), "an assumption has no origin");
      use({assumption.left, assumption.right});
    }
    use(frozen_.signature.sizes);
  }

 private:
  void use(const Shape& sizes) const {
    std::vector<int> symbols;
    for (const Size& size : sizes) {
      size.collect_symbols(symbols);
      require(std::abs(static_cast<double>(size.hint())) <= largest_count, "a size is too large");
    }
    require(std::ranges::all_of(symbols, [&](int symbol) { return defined_[symbol]; }),
            "a size is used before it is known");
  }

  /// Returns whether the object is the first to tell of some symbol.
  bool define(const Node& node) {
    const HostValue& held = *node.host_value();
    const bool is_tensor = held.kind == HostValue::Kind::tensor;
    require(held.strides.size() == node.shape.size() && (is_tensor || node.shape.empty()), "each axis needs a stride");
    Shape sizes = held.kind == HostValue::Kind::integer ? Shape{held.value} : node.shape;
    sizes.insert(sizes.end(), held.strides.begin(), held.strides.end());
    bool is_first = false;
    for (const Size& size : sizes) {
      const std::optional<int> symbol = size.as_symbol();
      if (!symbol || defined_[*symbol]) continue;
      require(is_tensor || !size.lower_bound(), "an integer may be negative");
      defined_[*symbol] = is_first = true;
    }
    use(sizes);
    return is_first;
  }

  /// `low <= high`, wherever a tensor of `shape` has elements.
  void expect_at_most(const Size& low, const Size& high, const Node& node, const Shape& shape = {}) {
    if (provably_le(low, high)) return;
    const Size excess = max(low - high, 0) * min(product(shape), 1);
    require(excess == 0 || !(low - high).is_static(), "an access reaches outside its tensor");
    if (excess != 0 && assumed_.insert(excess.text()).second)
      graph_.assumptions.push_back({excess, 0, node.origin, "the sizes do not fit the saved graph"});
  }

  void check_map(const IndexMap& map, const Shape& from, const Shape& into, const Node& node) {
    for (int k = 0; k < length(map); ++k) {
      use(map[k].steps);
      use({map[k].offset});
      Size low = map[k].offset;
      Size high = low;
      for (int axis = 0; axis < length(from); ++axis) {
        const Size& step = map[k].steps[axis];
        require(std::abs(static_cast<double>(step.hint()) * estimate(from[axis])) <= largest_count,
                "a step is too large");
        low += min(step, 0) * (from[axis] - 1);
        high += max(step, 0) * (from[axis] - 1);
      }
      expect_at_most(0, low, node, from);
      expect_at_most(high + 1, into[k], node, from);
    }
  }

  void check_coordinates(const std::vector<Coordinate>& coordinates, const Shape& domain, const Node& node) {
    for (int k = 0; k < length(coordinates); ++k) {
      if (coordinates[k].kind == Coordinate::Kind::axis)
        expect_at_most(domain[coordinates[k].source], operand_shape(node, 0)[k], node, domain);
    }
  }

  void check_strides(const Shape& strides, const Node& node) {
    use(strides);
    for (int k = 0; k < length(strides); ++k) {
      expect_at_most(0, strides[k], node, node.shape);
      require(static_cast<double>(strides[k].hint()) * estimate(node.shape[k]) <= largest_count,
              "a stride is too large");
    }
  }

  [[nodiscard]] const Shape& operand_shape(const Node& node, int k) const { return graph_[node.operands[k]].shape; }

  void check(const Node& node) {
    if (const auto* external = node.as<External>()) {
      require(external->call >= 0 && external->call < length(frozen_.calls), "an external has no operator");
      use(frozen_.calls[external->call].sizes);
      require(!define(node) || external->ordered, "an external that defines a size keeps its place");
    }
    use(node.shape);
    double elements = 1;
    for (const Size& size : node.shape) {
      expect_at_most(0, size, node);
      elements *= static_cast<double>(std::max<int64_t>(size.hint(), 1));
    }
    require(elements <= largest_count, "a tensor is too large");
    if (const HostValue* held = node.host_value()) check_strides(held->strides, node);
    std::visit(
        Overloaded{
            [&](const View& view) { check_map(view.source, node.shape, operand_shape(node, 0), node); },
            [&](const Overlay& overlay) { check_map(overlay.region, operand_shape(node, 1), node.shape, node); },
            [&](const Gather& gather) { check_coordinates(gather.coordinates, node.shape, node); },
            [&](const Scatter& scatter) { check_coordinates(scatter.coordinates, operand_shape(node, 1), node); },
            [&](const Reshape&) { expect_at_most(product(node.shape), product(operand_shape(node, 0)), node); },
            [&](const Materialize& copy) { check_strides(copy.strides.value_or(Shape{}), node); },
            [&](const Store&) { require(!graph_[node.operands[0]].frozen, "a frozen weight is written"); },
            [&](const Check& check) { use({check.failure.bound}); },
            [&](const Iota& iota) { use_in_values(iota.value); },
            [](const auto&) {},
        },
        node.primitive);
  }

  /// An iota's numbers address nothing, and may be of any magnitude.
  void use_in_values(const Affine& value) const {
    std::vector<int> symbols;
    value.offset.collect_symbols(symbols);
    for (const Size& step : value.steps) step.collect_symbols(symbols);
    use(transformed(symbols, [](int symbol) { return Size::symbol(symbol, 0); }));
  }

  void check_weight(const Node& input, std::optional<int64_t> offset) const {
    require(offset || !input.frozen, "a frozen input has no weight");
    if (!offset) return;
    const HostValue& held = *input.host_value();
    require(held.kind == HostValue::Kind::tensor && std::ranges::all_of(input.shape, &Size::is_static) &&
                std::ranges::all_of(held.strides, &Size::is_static),
            "a weight is a tensor of fixed sizes");
    const auto bytes = std::ssize(PlainObject::of_weight(input, nullptr).storage);
    require(*offset >= 0 && *offset % FrozenGraph::alignment == 0 && *offset <= frozen_.weight_bytes - bytes,
            "a weight lies outside the file");
  }

  const FrozenGraph& frozen_;
  Graph& graph_;
  std::vector<bool> defined_;
  std::set<std::string> assumed_;
};

}  // namespace

void audit(FrozenGraph& frozen) { Auditor(frozen).run(); }

}  // namespace axfuse
