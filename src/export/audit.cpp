#include "export/audit.h"

#include "export/bounds.h"
#include "export/plain_host.h"

namespace axfuse {
namespace {

/// Far above any real tensor, and low enough that no product of a size and a stride wraps unnoticed.
constexpr double largest_count = 1e15;

class Auditor {
 public:
  explicit Auditor(const FrozenGraph& frozen) : frozen_(frozen), graph_(frozen.graph), defined_(graph_.symbol_count) {}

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

  /// Steps through a tensor of `shape`.
  void use_steps(const Shape& steps, const Shape& shape) const {
    use(steps);
    for (int k = 0; k < length(steps); ++k)
      require(std::abs(static_cast<double>(steps[k].hint()) * estimate(shape[k])) <= largest_count,
              "a step is too large");
  }

  void use_map(const IndexMap& map, const Shape& from) const {
    for (const auto& [offset, steps] : map) {
      use({offset});
      use_steps(steps, from);
    }
  }

  void check(const Node& node) {
    if (const auto* external = node.as<External>()) {
      require(external->call >= 0 && external->call < length(frozen_.calls), "an external has no operator");
      use(frozen_.calls[external->call].sizes);
      require(!define(node) || external->ordered, "an external that defines a size keeps its place");
    }
    use(node.shape);
    double elements = 1;
    for (const Size& size : node.shape) elements *= static_cast<double>(std::max<int64_t>(size.hint(), 1));
    require(elements <= largest_count, "a tensor is too large");
    use_steps(node.strides(), node.shape);
    std::visit(Overloaded{
                   [&](const View& view) { use_map(view.source, node.shape); },
                   [&](const Overlay& overlay) { use_map(overlay.region, graph_[node.operands[1]].shape); },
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
    require(held.kind == HostValue::Kind::tensor && is_static(input.shape) && is_static(held.strides),
            "a weight is a tensor of fixed sizes");
    const auto bytes = std::ssize(PlainObject::of_weight(input, nullptr).storage);
    require(*offset >= 0 && *offset % FrozenGraph::alignment == 0 && *offset <= frozen_.weight_bytes - bytes,
            "a weight lies outside the file");
  }

  const FrozenGraph& frozen_;
  const Graph& graph_;
  std::vector<bool> defined_;
};

}  // namespace

void audit(FrozenGraph& frozen) {
  Auditor(frozen).run();
  assume_bounds(frozen.graph);
}

}  // namespace axfuse
