#include "fuse/loops.h"

#include "fuse/checks.h"
#include "fuse/digits.h"
#include "fuse/hoist.h"
#include "fuse/inliner.h"
#include "fuse/layout.h"
#include "fuse/ordering.h"
#include "fuse/scatter_plan.h"
#include "fuse/storage.h"
#include "ir/support.h"

namespace axfuse {
namespace {

class LoopBuilder {
 public:
  LoopBuilder(const Graph& graph, const Costs& costs)
      : graph_(graph),
        places_(plan_storage(graph, costs)),
        home_buffers_(graph.nodes.size(), -1),
        readable_(graph.nodes.size(), -1),
        loops_{costs},
        ordering_(graph, loops_),
        checks_(loops_, ordering_) {}

  Loops build() && {
    for (NodeId id = 0; id < length(graph_.nodes); ++id) {
      loops_.holders.push_back(places_[id].home);
      if (!places_[id].stored) continue;
      try {
        add_node(id);
      } catch (const InternalError& error) {
        const Origin& origin = graph_.origins[graph_[id].origin];
        fail("{} (while building the loops of {} {})", error.what(), origin.op, origin.location);
      }
    }
    checks_.flush();
    return std::move(loops_);
  }

 private:
  /// Fills the body of a nest, given the position that its axes stand for.
  using Body = std::function<void(NestBuilder&, Inliner&, const Position&)>;

  BufferId buffer_of(NodeId id) {
    const NodeId home = places_[id].home;
    if (home_buffers_[home] >= 0) return home_buffers_[home];
    const Node& node = graph_[home];
    Buffer buffer{node.dtype, node.shape};
    const auto* materialize = node.as<Materialize>();
    if (const HostValue* held = node.host_value()) {
      buffer = {node.dtype, node.shape, held->strides, home, false, node.is<Input>()};
    } else if (const auto& source = places_[home].source) {
      buffer = {node.dtype, graph_[source->first].shape, source->second, home};
    } else if (materialize != nullptr && materialize->strides) {
      buffer = {node.dtype, node.shape, *materialize->strides, home};
    } else if (node.is<Contract>() || (materialize != nullptr && materialize->row_major)) {
      buffer.strides = contiguous_strides(node.shape);
    }
    return home_buffers_[home] = loops_.add(std::move(buffer));
  }

  void add_node(NodeId id) {
    const Node& node = graph_[id];
    if (const auto* check = node.as<Check>()) return add_check(node, *check);
    if (places_[id].source) return;
    const BufferId buffer = buffer_of(node.is<Store>() ? node.operands[0] : id);
    if (node.is<External>()) {
      checks_.flush();
      ordering_.add_host_call(id, transformed(node.operands, [&](NodeId operand) { return buffer_of(operand); }),
                              buffer);
    } else if (node.is<Materialize, Store>()) {
      add_copy(node, node.operands.back(), buffer);
    } else if (node.is<Concat>()) {
      add_pieces(id, buffer);
    } else if (const auto* overlay = node.as<Overlay>()) {
      add_copy(node, node.operands[0], buffer);
      add_region(node, node.operands[1], buffer, overlay->region);
    } else if (const auto* scatter = node.as<Scatter>()) {
      add_copy(node, node.operands[0], buffer);
      add_scatter(node, *scatter, buffer);
    } else if (const auto* reduce = node.as<Reduce>()) {
      add_combination(node, buffer, reduce->axes, Role::reduced, reduce->combiner);
    } else if (const auto* contract = node.as<Contract>()) {
      add_combination(node, buffer, contract->axes, Role::reduced, Op::add);
    } else if (const auto* segments = node.as<Segments>()) {
      add_segments(node, segments->combiner, buffer);
    } else if (const auto* scan = node.as<Scan>()) {
      add_combination(node, buffer, {scan->axis}, Role::scanned, scan->combiner);
    } else if (!node.is<Input>() && !places_[id].is_written_by_scan) {
      add_copy(node, id, buffer);
    }
    Buffer& written = loops_.buffers[buffer];
    if (written.strides.size() != written.shape.size()) written.strides = contiguous_strides(written.shape);
    readable_[id] = buffer;
  }

  void add_copy(const Node& node, NodeId value, BufferId buffer) {
    if (readable_[value] != buffer) add_region(node, value, buffer, identity_map(length(node.shape)));
  }

  void add_region(const Node& node, NodeId value, BufferId buffer, const IndexMap& region) {
    add_nest(node, graph_[value].shape, {}, Role::parallel,
             [&](NestBuilder& builder, Inliner& inliner, const Position& at) {
               builder.store(buffer, mapped(region, at), inliner.value(value, at));
             });
  }

  /// The pieces of a concatenation, and of those inside it, each with its region of the whole.
  void collect_pieces(const Node& node, IndexMap region, std::vector<std::pair<NodeId, IndexMap>>& pieces) const {
    const int axis = node.as<Concat>()->axis;
    for (const NodeId piece : node.operands) {
      if (graph_[piece].is<Concat>() && !places_[piece].stored) {
        collect_pieces(graph_[piece], region, pieces);
      } else {
        pieces.emplace_back(piece, region);
      }
      region[axis].offset += graph_[piece].shape[axis];
    }
  }

  void add_pieces(NodeId id, BufferId buffer) {
    const Node& node = graph_[id];
    // A later update in the same memory must still follow every piece.
    const NodeId home = places_[id].home;
    loops_.buffers[buffer].in_pieces = home == id || (graph_[home].is<Materialize>() && graph_[home].operands[0] == id);
    std::vector<std::pair<NodeId, IndexMap>> pieces;
    collect_pieces(node, identity_map(length(node.shape)), pieces);
    // The first piece decides the layout, which a constant border has no opinion on.
    std::ranges::stable_partition(pieces,
                                  [&](const auto& piece) { return !graph_[piece.first].template is<Constant>(); });
    for (const auto& [piece, region] : pieces) add_region(node, piece, buffer, region);
  }

  void add_combination(const Node& node, BufferId buffer, const std::vector<int>& axes, Role role, Op combiner) {
    const NodeId operand = node.operands[0];
    add_nest(node, graph_[operand].shape, axes, role, [&](NestBuilder& builder, Inliner& inliner, const Position& at) {
      Position target = at;
      if (role == Role::reduced) {
        for (const int axis : axes) target[axis] = {};
      }
      Ref term = inliner.value(operand, at);
      Write write = role == Role::reduced ? Write::reduce : Write::scan;
      if (node.is<Contract>()) {
        term = builder.apply(Op::mul, {term, inliner.value(node.operands[1], at)}, node.dtype);
        write = Write::contract;
      }
      builder.store(buffer, target, term, write, combiner);
    });
  }

  void add_segments(const Node& node, Op combiner, BufferId buffer) {
    const Size rows = graph_[node.operands[0]].shape[0];
    Shape domain = node.shape;
    domain.push_back(2 * ceil_div(rows, 2 * node.shape[0]));  // never 1, which would drop the loop
    add_nest(node, domain, {length(node.shape)}, Role::ragged,
             [&](NestBuilder& builder, Inliner& inliner, const Position& at) {
               const Position target(at.begin(), at.end() - 1);
               const Ref start = inliner.value(node.operands[1], {at[0]});
               builder.limit(inliner.value(node.operands[2], {at[0]}));
               Position source = target;
               source[0] = builder.bound(builder.apply(Op::add, {start, builder.index_value(at.back())}, DType::int64),
                                         rows, false);
               builder.store(buffer, target, inliner.value(node.operands[0], source), Write::reduce, combiner);
             });
  }

  void add_scatter(const Node& node, const Scatter& scatter, BufferId buffer) {
    const Shape& domain = graph_[node.operands[1]].shape;
    std::vector<int> scattered = count_to(length(domain));
    for (const auto& [kind, source] : scatter.coordinates) {
      if (kind == Coordinate::Kind::axis) std::erase(scattered, source);
    }
    add_nest(node, domain, scattered, Role::scattered, [&](NestBuilder& builder, Inliner& inliner, const Position& at) {
      const Position target = inliner.indexed_position(node, scatter.coordinates, at);
      builder.store(buffer, target, inliner.value(node.operands[1], at),
                    scatter.combiner ? Write::combine : Write::assign, scatter.combiner.value_or(Op::cast));
    });
  }

  void add_check(const Node& node, const Check& check) {
    loops_.failures.push_back(check.failure);
    add_nest(node, node.shape, {}, Role::parallel, [&](NestBuilder& builder, Inliner& inliner, const Position& at) {
      const Ref bad = inliner.value(node.operands[0], at);
      builder.check(length(loops_.failures) - 1, bad, inliner.value(node.operands[1], at));
    });
  }

  /// Adds loops over `domain`, with `role` for the dimensions in `special`.
  void add_nest(const Node& node, const Shape& domain, const std::vector<int>& special, Role role, const Body& body) {
    if (product(domain) == 0) return;
    std::vector<Axis> axes;
    Position at(domain.size());
    for (int k = 0; k < length(domain); ++k) {
      if (domain[k] == 1) continue;
      at[k] = Index::of(length(axes));
      axes.push_back({loops_.new_axis(), domain[k], contains(special, k) ? role : Role::parallel});
    }
    NestBuilder builder(axes);
    Inliner inliner(graph_, readable_, builder);
    body(builder, inliner, at);
    builder.credit(node.origin);
    submit(std::move(builder).finish());
  }

  void submit(Nest nest) {
    if (!loops_.costs.accelerator) nest.routing = choose_routing(nest, loops_.buffers);
    while (const std::optional<Split> split = helpful_split(nest)) {
      nest = split_axis(nest, split->axis, split->inner, loops_.new_axis());
    }
    if (const Instr& store = nest.code.back(); store.is_store()) {
      Buffer& buffer = loops_.buffers[store.buffer];
      if (buffer.strides.size() != buffer.shape.size()) buffer.strides = natural_strides(nest, store, loops_.buffers);
    }
    if (loops_.costs.failure_is_fatal) return checks_.add_nest(std::move(nest));
    if (loops_.costs.accelerator || nest.is_product()) return ordering_.add_nest(std::move(nest));
    while (const std::optional<Ref> value = worth_hoisting(nest, loops_.buffers)) submit(extract(nest, *value, loops_));
    if (nest.routing) add_routed_axis(nest);
    ordering_.add_nest(std::move(nest));
  }

  void add_routed_axis(Nest& nest) {
    if (routed_load(nest, loops_.buffers) == nullptr)
      submit(extract(nest, nest.code[routed_bound(nest)].operands[0], loops_));
    std::vector<Axis> axes = nest.axes;
    axes.push_back({loops_.new_axis(), nest.extent_of(routed_bound(nest)), Role::routed});
    NestBuilder builder(axes);
    builder.copy(nest, own_positions(length(nest.axes)));
    nest = std::move(builder).finish();
  }

  const Graph& graph_;
  std::vector<Placement> places_;
  std::vector<BufferId> home_buffers_;
  std::vector<BufferId> readable_;  ///< the buffer of each stored node that has been computed
  Loops loops_;
  Ordering ordering_;
  WaitingChecks checks_;
};

}  // namespace

Loops build_loops(const Graph& graph, const Costs& costs) { return LoopBuilder(graph, costs).build(); }

}  // namespace axfuse
