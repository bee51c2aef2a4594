#include "fuse/storage.h"

#include <map>

#include "ir/support.h"
#include "ir/tensor.h"

namespace axfuse {
namespace {

// Costs are in simple vector instructions for each element.
constexpr double reading_cost = 3;   ///< of a value as large as the result
constexpr double gather_cost = 4;    ///< on top of the read
constexpr double rounding_cost = 4;  ///< to a 16-bit float
constexpr double memory_cost = 48;   ///< of storing a value that would leave the cache
constexpr double free_cost = 24;     ///< hidden behind the wait for memory
constexpr double cached_bytes = 2 << 20;
constexpr double long_row = 32;
constexpr double wide_tile = 256;  ///< columns that a tile of a column reduction should have
constexpr double copied_code_limit = 256;
constexpr int depth_limit = 96;  ///< bounds the recursion that builds a loop body

bool is_update(const Node& node) { return node.is<Scatter, Overlay>(); }
bool needs_loops_of_its_own(const Node& node) {
  return is_update(node) || node.is<Reduce, Contract, Segments, Scan, Concat>();
}
bool is_computed(const Node& node) { return node.is<Map, Gather>() || needs_loops_of_its_own(node); }

/// How many times a view repeats each element that it reads.
double repetition(const Node& node) {
  const auto* view = node.as<View>();
  double times = 1;
  for (int axis = 0; view != nullptr && axis < length(node.shape); ++axis) {
    const bool ignored = std::ranges::all_of(view->source, [&](const Affine& a) { return a.steps[axis] == 0; });
    if (ignored) times *= estimate(node.shape[axis]);
  }
  return times;
}

/// The strides that put a value of `shape` where its view has `strides`, if the view shows each element once.
std::optional<Shape> strides_before(const Node& view, const Shape& shape, const Shape& strides) {
  if (view.is<Reshape>())
    return strides == contiguous_strides(view.shape) ? std::optional(contiguous_strides(shape)) : std::nullopt;
  if (product(shape) != product(view.shape)) return std::nullopt;
  Shape own(shape.size(), 1);
  std::vector<int> used;
  for (int dimension = 0; dimension < length(shape); ++dimension) {
    if (shape[dimension] == 1) continue;
    const auto& [offset, steps] = view.as<View>()->source[dimension];
    const int axis = position_of(steps, 1);
    if (offset != 0 || axis == length(steps) || contains(used, axis) || view.shape[axis] != shape[dimension] ||
        with_size(steps, axis, 0) != Shape(steps.size(), 0)) {
      return std::nullopt;
    }
    used.push_back(axis);
    own[dimension] = strides[axis];
  }
  return own;
}

class StoragePlanner {
 public:
  StoragePlanner(const Graph& graph, const Costs& costs)
      : graph_(graph),
        costs_(costs),
        places_(graph.nodes.size()),
        users_(graph.nodes.size()),
        uses_(graph.nodes.size()) {
    for (NodeId id = 0; id < length(graph.nodes); ++id) {
      const Node& node = graph[id];
      places_[id] = {needs_loops_of_its_own(node) || node.is<Input, External, Materialize, Check, Store>(), id};
      for (const NodeId operand : node.operands) {
        if (users_[operand].empty() || users_[operand].back() != id) users_[operand].push_back(id);
      }
    }
  }

  std::vector<Placement> plan() && {
    for (NodeId id = 0; id < length(graph_.nodes); ++id) {
      const Node& node = graph_[id];
      if (node.is<Materialize>() && is_computed(graph_[node.operands[0]])) adopt(id);
      if (node.is<Materialize>()) adopt_through_view(id);
      if (is_update(node)) isolate_from_base(node);
      if (node.is<Contract>()) store_factors(node);
      if (node.is<Scan>() && !costs_.accelerator) store_narrowed(id);
      // A concatenation that is only a piece of another is written straight into that one.
      if (node.is<Concat>() && users_[id].size() == 1 && graph_[users_[id][0]].is<Concat>()) places_[id].stored = false;
    }
    choose_stored(estimate_costs());
    for (NodeId id = length(graph_.nodes) - 1; id >= 0; --id) {
      if (graph_[id].is<Store>()) update_input_in_place(graph_[id]);
      if (!is_update(graph_[id]) || !may_overwrite_base(id)) continue;
      const NodeId base = graph_[id].operands[0];
      if (is_computed(graph_[base]) && places_[base].stored && places_[base].home == base)
        places_[base].home = home(id);
    }
    for (NodeId id = 0; id < length(places_); ++id) places_[id].home = home(id);
    return std::move(places_);
  }

 private:
  /// One way in which a stored node's loops reach a value: the stored node and a hash of the views on the way.
  using Use = std::pair<NodeId, size_t>;

  struct Recomputation {
    double arithmetic = 0;
    double bytes_read = 0;
    int depth = 0;
    bool is_uniform = false;  ///< a literal or a spread scalar, which no loop computes again

    [[nodiscard]] double cost(DType dtype) const { return arithmetic + reading_cost * bytes_read / byte_size(dtype); }
    [[nodiscard]] double instructions(DType dtype) const { return arithmetic + bytes_read / byte_size(dtype); }
  };

  [[nodiscard]] NodeId home(NodeId id) const { return places_[id].home == id ? id : home(places_[id].home); }

  /// How many of a view's elements one evaluation serves. A loop computes a broadcast value once, but threads each do.
  [[nodiscard]] double shared_by(const Node& node) const {
    return costs_.accelerator ? 1 : std::max(repetition(node), 1.0);
  }

  /// Lets a `Materialize`'s operand be computed straight into its memory. A tensor for the host takes precedence.
  void adopt(NodeId materialize) {
    const NodeId value = graph_[materialize].operands[0];
    const NodeId earlier = places_[value].home;
    if (earlier == value) {
      places_[value].stored = true;
      places_[value].home = materialize;
    } else if (const auto* copy = graph_[materialize].as<Materialize>(); !copy->strides && !copy->row_major) {
      places_[materialize].home = earlier;
    }
  }

  void adopt_through_view(NodeId materialize) {
    const std::optional<Shape>& strides = graph_[materialize].as<Materialize>()->strides;
    const Node& view = graph_[graph_[materialize].operands[0]];
    if (!strides || !view.is<View, Reshape>()) return;
    const NodeId value = view.operands[0];
    if (!graph_[value].is<Reduce, Segments, Scan>() || places_[value].home != value) return;
    if (auto own = strides_before(view, graph_[value].shape, *strides)) {
      places_[value].home = materialize;
      places_[materialize].source.emplace(value, std::move(*own));
    }
  }

  /// A running total that is only wanted in a narrower type is stored in that.
  void store_narrowed(NodeId scan) {
    if (users_[scan].size() != 1) return;
    const NodeId user = users_[scan][0];
    const auto* map = graph_[user].as<Map>();
    if (map == nullptr || map->op != Op::cast || graph_[scan].dtype != DType::float64 ||
        graph_[user].dtype != DType::float32)
      return;
    places_[user].stored = places_[user].is_written_by_scan = true;
    places_[scan].home = user;
  }

  /// A product reads each element many times, and its registers are full.
  void store_factors(const Node& product) {
    for (NodeId factor : product.operands) {
      if (graph_[factor].is<Map>() && graph_[factor].as<Map>()->op == Op::cast) factor = graph_[factor].operands[0];
      while (graph_[factor].is<View, Reshape>()) factor = graph_[factor].operands[0];
      places_[factor].stored |= graph_[factor].is<Map, Gather>();
    }
  }

  /// Stores the operands of an update that read its base, so that the base can be overwritten.
  void isolate_from_base(const Node& update) {
    const NodeId base = update.operands[0];
    if (users_[base].size() == 1 || graph_[base].is<Constant>()) return;
    const bool written_back = std::ranges::any_of(users_[base], [&](NodeId id) { return graph_[id].is<Store>(); });
    if (!written_back && !is_update(graph_[base])) return;
    for (int k = 1; k < length(update.operands); ++k) {
      std::vector<NodeId> reached = {update.operands[k]};
      for (int next = 0; next < length(reached) && length(reached) <= depth_limit; ++next) {
        if (places_[reached[next]].stored) continue;
        for (const NodeId operand : graph_[reached[next]].operands) add_unique(reached, operand);
      }
      if (contains(reached, base)) places_[update.operands[k]].stored = true;
    }
  }

  /// What recomputing each node costs, down to the values that are or probably will be stored.
  std::vector<Recomputation> estimate_costs() {
    std::vector<Recomputation> costs(graph_.nodes.size());
    for (NodeId id = 0; id < length(graph_.nodes); ++id) {
      const Node& node = graph_[id];
      Recomputation& own = costs[id];
      if (const auto* map = node.as<Map>())
        own.arithmetic = info(map->op).cost * (node.dtype == DType::float64 ? costs_.float64 : 1);
      if (node.is<Gather>()) own.arithmetic = gather_cost;
      if (!costs_.accelerator && node.is<Map>() && node.as<Map>()->op == Op::cast && is_half(node.dtype))
        own.arithmetic = rounding_cost;
      const double share = 1 / shared_by(node);
      for (int k = 0; k < length(node.operands); ++k) {
        const NodeId operand = node.operands[k];
        if (position_of(node.operands, operand) != k) continue;
        const DType type = graph_[operand].dtype;
        const bool shared = users_[operand].size() > 1 && costs[operand].cost(type) > costs_.storing;
        const bool read = places_[operand].stored || shared;
        own.arithmetic += share * (read ? 0 : costs[operand].arithmetic);
        own.bytes_read += share * (read ? byte_size(type) : costs[operand].bytes_read);
        own.depth = std::max(own.depth, places_[operand].stored ? 0 : costs[operand].depth + 1);
      }
      const auto is_uniform = [&](NodeId operand) {
        const bool is_spread = product(graph_[operand].shape) == 1 && product(node.shape) != 1;
        return is_spread || (costs[operand].is_uniform && !places_[operand].stored);
      };
      own.is_uniform = node.is<Constant, Map, View, Reshape>() && std::ranges::all_of(node.operands, is_uniform);
      if (own.is_uniform && !costs_.accelerator) own.arithmetic = own.bytes_read = 0;
      if (own.depth > depth_limit && node.is<Map, Gather>()) places_[id].stored = true;
    }
    return costs;
  }

  /// Whether a value is as large as the sources of a scatter that uses it. A scatter seldom shares a kernel with the
  /// other users. With short rows it may run on one thread, though, and should then do as little as it can.
  [[nodiscard]] bool would_go_through_memory(NodeId id) const {
    const Node& node = graph_[id];
    const double elements = estimate(node.shape);
    if (node.shape.size() < 2 || estimate(node.shape.back()) < long_row ||
        elements * byte_size(node.dtype) < cached_bytes)
      return false;
    return std::ranges::any_of(uses_[id], [&](const auto& entry) {
      const auto& [use, evaluations] = entry;
      return graph_[use.first].template is<Scatter>() && use.second != 0 && evaluations <= elements;
    });
  }

  /// Whether a value is reduced over so much that its other users, which may need the result, get a kernel of their
  /// own.
  [[nodiscard]] bool outlives_a_reduction(NodeId id) const {
    const Node& node = graph_[id];
    return std::ranges::any_of(uses_[id], [&](const auto& entry) {
      const Node& reader = graph_[entry.first.first];
      const auto* reduce = reader.as<Reduce>();
      if (reduce == nullptr || graph_[reader.operands[0]].shape != node.shape) return false;
      double tile_bytes = byte_size(node.dtype);
      for (int axis = 0; axis < length(node.shape); ++axis) {
        const double extent = estimate(node.shape[axis]);
        const double kept = seems_innermost(graph_, id, axis) ? std::min(extent, wide_tile) : 1;
        tile_bytes *= contains(reduce->axes, axis) ? extent : kept;
      }
      return tile_bytes >= cached_bytes;
    });
  }

  /// Whether a large value is cut into the pieces of a concatenation, as in a stencil. They seldom share its kernel.
  [[nodiscard]] bool is_read_in_pieces(NodeId id) const {
    const Node& node = graph_[id];
    return estimate(node.shape) * byte_size(node.dtype) >= cached_bytes &&
           std::ranges::all_of(uses_[id], [&](const auto& entry) {
             return graph_[entry.first.first].template is<Concat>() && entry.second < estimate(node.shape);
           });
  }

  /// What each use of a value still costs when it is stored. A scan gains more, since it transposes all that it reads.
  [[nodiscard]] double cost_of_reading_back(NodeId id) const {
    const auto is_scan = [&](const auto& entry) { return graph_[entry.first.first].template is<Scan>(); };
    return costs_.accelerator || std::ranges::any_of(uses_[id], is_scan) ? 0 : reading_cost;
  }

  /// Walks from the results up, counting how often each element of each node would be evaluated.
  void choose_stored(const std::vector<Recomputation>& costs) {
    for (NodeId id = length(graph_.nodes) - 1; id >= 0; --id) {
      const Node& node = graph_[id];
      if (!places_[id].stored && node.is<Map, Gather>()) {
        double evaluations = 0;
        for (const auto& [use, count] : uses_[id]) evaluations += count;
        const double repeats = evaluations / std::max(estimate(node.shape), 1.0) - 1;
        const double cost = costs[id].cost(node.dtype);
        const double copied_code = (length(uses_[id]) - 1) * std::max(costs[id].instructions(node.dtype), 2.0);
        // Writing it and reading it back moves as much as two of its sources.
        const bool reads_little = !costs_.accelerator && costs[id].bytes_read < 2.5 * byte_size(node.dtype);
        const bool leaves_cache = would_go_through_memory(id) || (reads_little && outlives_a_reduction(id));
        const double storing =
            std::max({costs_.storing, leaves_cache ? memory_cost : 0, is_read_in_pieces(id) ? free_cost : 0});
        places_[id].stored = (repeats * (cost - cost_of_reading_back(id)) > storing &&
                              evaluations * std::max(cost - free_cost, 0.0) >= costs_.extra_kernel) ||
                             copied_code > copied_code_limit;
      }
      for (int k = 0; k < length(node.operands); ++k) pass_uses_up(id, k);
    }
  }

  void pass_uses_up(NodeId id, int k) {
    const Node& node = graph_[id];
    const NodeId operand = node.operands[k];
    const bool moves = node.is<View, Reshape>() || (node.is<Gather>() && k == 0);
    const auto pass = [&](const Use& use, double count) {
      const size_t path = moves ? use.second * 0x9e3779b97f4a7c15 + id + 1 : use.second;
      uses_[operand][{use.first, path}] = count / shared_by(node);
    };
    if (!places_[id].stored && node.is<Concat>()) {
      for (const auto& [use, count] : uses_[id])
        pass({use.first, use.second * 31 + id + k}, estimate(graph_[operand].shape));
    } else if (!places_[id].stored) {
      for (const auto& [use, count] : uses_[id]) pass(use, count);
    } else if (node.is<Concat>() || is_update(node)) {
      // Each piece has loops of its own, and so has the copy of an update's base.
      pass({id, node.is<Concat>() ? k : std::min(k, 1)}, estimate(graph_[operand].shape));
    } else {
      pass({id, node.is<Segments>() && k == 0},
           estimate(node.is<Reduce, Contract, Segments>() ? graph_[operand].shape : node.shape));
    }
  }

  /// Whether everything else has read an update's base by the time the update runs.
  [[nodiscard]] bool may_overwrite_base(NodeId update) const {
    return std::ranges::all_of(uses_[graph_[update].operands[0]], [&](const auto& entry) {
      const Node& reader = graph_[entry.first.first];
      const auto* external = reader.as<External>();
      if (external != nullptr && external->aliases) return false;
      return entry.first <= Use{update, 0} || reader.is<Store>();
    });
  }

  [[nodiscard]] bool reaches_caller(NodeId id) const {
    return contains(graph_.outputs, id) || std::ranges::any_of(users_[id], [&](NodeId user) {
             const auto* external = graph_[user].as<External>();
             return external != nullptr && external->aliases && reaches_caller(user);
           });
  }

  /// Makes a chain of updates that starts at an input and is written back to it work on the input itself.
  void update_input_in_place(const Node& store) {
    const NodeId input = store.operands[0];
    const NodeId last = graph_[store.operands[1]].operands[0];
    std::vector<NodeId> chain;
    for (NodeId id = last; id != input; id = graph_[id].operands[0]) {
      if (!is_update(graph_[id]) || !may_overwrite_base(id) || (id != last && places_[id].home != id)) return;
      chain.push_back(id);
    }
    if (chain.empty()) return;
    for (const NodeId id : chain) places_[id].home = input;
    for (const NodeId user : users_[last]) {
      const auto* copy = graph_[user].as<Materialize>();
      if (copy == nullptr) continue;
      // The host may be lent the input in place of a copy, as attention is a key-value cache, but not given it.
      const bool lent = copy->strides == graph_[input].host_value()->strides && !reaches_caller(user);
      places_[user].home = user == store.operands[1] || lent ? input : user;
    }
  }

  const Graph& graph_;
  const Costs& costs_;
  std::vector<Placement> places_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<std::map<Use, double>> uses_;
};

}  // namespace

std::vector<Placement> plan_storage(const Graph& graph, const Costs& costs) {
  return StoragePlanner(graph, costs).plan();
}

}  // namespace axfuse
