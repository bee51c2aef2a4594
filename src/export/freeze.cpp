#include "export/freeze.h"

#include <cstring>
#include <map>

#include "compile.h"
#include "export/bounds.h"
#include "ir/rebuild.h"
#include "simplify/simplify.h"

namespace axfuse {
namespace {

/// A value is computed in advance unless it is larger than this and than twice the weights that it comes from, since
/// reading a large broadcast costs more than making it.
constexpr double small_value_bytes = 256 * 1024;

double bytes_of(const Node& node) { return estimate(node.shape) * byte_size(node.dtype); }

/// For each node, whether it is worth computing in advance.
std::vector<bool> find_foldable(const Graph& graph) {
  std::vector<bool> foldable(graph.nodes.size());
  std::vector<double> source_bytes(graph.nodes.size());
  for (NodeId id = 0; id < length(graph.nodes); ++id) {
    const Node& node = graph[id];
    double sources = node.is<Input>() ? bytes_of(node) : 0;
    for (const NodeId operand : node.operands) sources += source_bytes[operand];
    source_bytes[id] = std::min(sources, bytes_of(node));
    const auto* copy = node.as<Materialize>();
    const bool is_modest = bytes_of(node) <= std::max(small_value_bytes, 2 * sources);
    foldable[id] = node.frozen && !node.is<Input, Constant, Iota, View, Reshape, Check>() &&
                   (copy != nullptr ? copy->row_major : is_modest);
    if (foldable[id]) source_bytes[id] = bytes_of(node);
    // A product widens its packed 16-bit weights in registers.
    if (node.is<Contract>() && graph[node.operands[1]].is<Map>()) foldable[node.operands[1]] = false;
  }
  return foldable;
}

/// Puts the results of a program where they are told to go.
class PlacingHost final : public PlainHost {
 public:
  using PlainHost::PlainHost;

  void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes,
                 std::span<const int64_t> strides) override {
    return (objects[object] = PlainObject::borrowing({places.at(object), dtype, sizes, strides})).data;
  }

  std::map<NodeId, std::byte*> places;
};

class Freezer {
 public:
  Freezer(const Graph& graph, const std::vector<std::optional<TensorView>>& state)
      : graph_(graph), folded_(find_foldable(graph)) {
    auto next = state.begin();
    for (NodeId id = 0; id < length(graph.nodes); ++id) {
      if (!graph[id].is<Input>()) continue;
      if (const std::optional<TensorView>& tensor = *next++) state_.emplace(id, *tensor);
    }
  }

  FrozenGraph freeze(const cpu::Jit& jit, const Threads& threads) && {
    keep_what_calls_need();
    result_.graph.guarded = false;
    result_.weights->reserve(result_.weight_bytes);
    // The gaps are saved too, and must not carry what the memory held before.
    std::memset(result_.data_at(0), 0, result_.weight_bytes);
    std::vector<NodeId> computed;
    for (const auto& [id, offset] : offsets_) {
      const auto given = state_.find(id);
      if (given == state_.end()) {
        computed.push_back(id);
      } else {
        std::ranges::copy(PlainObject::borrowing(given->second).storage, result_.data_at(offset));
      }
    }
    compute(computed, jit, threads);
    return std::move(result_);
  }

 private:
  [[nodiscard]] std::vector<NodeId> nodes_where(const std::function<bool(NodeId)>& test) const {
    return filtered(count_to(length(graph_.nodes)), test);
  }
  [[nodiscard]] bool is_frozen_check(NodeId id) const { return graph_[id].is<Check>() && graph_[id].frozen; }

  void keep_what_calls_need() {
    const auto is_root = [&](NodeId id) {
      return graph_[id].is<Input>() ? !state_.contains(id) : graph_[id].has_effect() && !is_frozen_check(id);
    };
    const auto place = [&](Graph& into, Node node, NodeId id) {
      if (folded_[id]) {
        node.operands.clear();
        node.primitive = Input{{HostValue::Kind::tensor, contiguous_strides(node.shape)}, true};
      }
      if (node.is<Input>()) result_.offsets.emplace_back();
      if (folded_[id] || state_.contains(id)) {
        result_.offsets.back() = offsets_[id] = result_.weight_bytes;
        const auto bytes = std::ssize(PlainObject::of_weight(node, nullptr).storage);
        result_.weight_bytes += ceil_div(bytes, FrozenGraph::alignment).constant() * FrozenGraph::alignment;
      }
      return into.add(std::move(node));
    };
    result_.graph =
        rebuild(graph_, graph_.outputs, nodes_where(is_root), place, [&](NodeId id) { return folded_[id]; });
  }

  void compute(const std::vector<NodeId>& values, const cpu::Jit& jit, const Threads& threads) {
    std::vector<NodeId> given;
    Graph once = rebuild(graph_, values, nodes_where([&](NodeId id) { return is_frozen_check(id); }),
                         [&](Graph& into, Node node, NodeId id) {
                           if (node.is<Input>()) given.push_back(id);
                           // Its place among the weights is row-major already.
                           const bool is_needless_copy = node.is<Materialize>() && offsets_.contains(id);
                           return is_needless_copy ? node.operands[0] : into.add(std::move(node));
                         });
    once.assumptions.clear();
    for (NodeId& output : once.outputs) {
      const Node value = once[output];
      output =
          once.add({Materialize{contiguous_strides(value.shape)}, {output}, value.dtype, value.shape, value.origin});
    }
    const Program program = compile(once, jit).program;
    PlacingHost host(program.object_count, threads);
    for (int k = 0; k < length(given); ++k)
      host.objects[program.inputs[k]] = PlainObject::borrowing(state_.at(given[k]));
    for (int k = 0; k < length(values); ++k) host.places[program.outputs[k]] = result_.data_at(offsets_.at(values[k]));
    Workspace workspace;
    program.run(host, workspace);
  }

  const Graph& graph_;
  std::vector<bool> folded_;
  std::map<NodeId, TensorView> state_;
  std::map<NodeId, int64_t> offsets_;
  FrozenGraph result_;
};

}  // namespace

FrozenGraph freeze(Graph graph, const std::vector<std::optional<TensorView>>& state, const cpu::Jit& jit,
                   const Threads& threads) {
  // Tracing takes each size that varies to be 2 or more. The views that the host takes are bounded before they are
  // dropped.
  assume_bounds(graph);
  graph = simplify(graph);
  FrozenGraph frozen = Freezer(graph, state).freeze(jit, threads);
  assume_bounds(frozen.graph);
  return frozen;
}

}  // namespace axfuse
