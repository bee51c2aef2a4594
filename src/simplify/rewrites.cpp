#include "simplify/rewrites.h"

#include "ir/support.h"
#include "simplify/borders.h"

namespace axfuse {
namespace {

/// A reduction this short costs less as straight-line code, which also fuses into its users.
constexpr int64_t unroll_limit = 4;

/// Cutting a map multiplies its code by the number of pieces.
constexpr int cut_limit = 4;
constexpr int leaf_limit = 16;

Tensor unroll(const Tensor& x, const Reduce& reduce) {
  std::vector<Tensor> terms = {x};
  for (const int axis : reduce.axes) {
    std::vector<Tensor> finer;
    for (const Tensor& term : terms) {
      for (int64_t k = 0; k < x.size(axis).constant(); ++k) finer.push_back(term.slice(axis, k, 1));
    }
    terms = finer;
  }
  // A float sum starts from +0, so that of -0 alone is +0.
  Tensor total = reduce.combiner == Op::add && is_float(x.dtype()) ? terms[0] + 0 : terms[0];
  for (int k = 1; k < length(terms); ++k) total = map(reduce.combiner, {total, terms[k]});
  return total;
}

std::optional<Tensor> rewrite_reduce(const Tensor& x, const Node& node, const Reduce& reduce) {
  const Size count = product(transformed(reduce.axes, [&](int axis) { return x.size(axis); }));
  if (count == 0) return constant(x.site(), identity(reduce.combiner, node.dtype), node.dtype, node.shape);
  if (count.is_static() && count.constant() <= unroll_limit) return unroll(x, reduce);
  return std::nullopt;
}

/// A view that stays inside one piece of a concatenation is a view of that piece.
std::optional<Tensor> view_of_piece(const Tensor& x, const Node& node, IndexMap source) {
  const Node joined = (*x.site().graph)[x.id()];
  const auto* concat = joined.as<Concat>();
  if (concat == nullptr) return std::nullopt;
  Affine& coordinate = source[concat->axis];
  Size span;
  for (int axis = 0; axis < length(node.shape); ++axis) {
    if (!provably_le(0, coordinate.steps[axis])) return std::nullopt;
    span += coordinate.steps[axis] * (node.shape[axis] - 1);
  }
  for (const NodeId id : joined.operands) {
    const Tensor piece(x.site(), id);
    if (provably_le(0, coordinate.offset) && provably_le(coordinate.offset + span + 1, piece.size(concat->axis))) {
      return piece.view(source, node.shape);
    }
    coordinate.offset = coordinate.offset - piece.size(concat->axis);
  }
  return std::nullopt;
}

/// The rows `[start, start + count)` of `x`, read from a piece where `x` is a concatenation.
Tensor part_of(const Tensor& x, int axis, const Size& start, const Size& count) {
  IndexMap source = identity_map(x.rank());
  source[axis].offset = start;
  const Node part{View{source}, {x.id()}, x.dtype(), with_size(x.shape(), axis, count)};
  const std::optional<Tensor> piece = view_of_piece(x, part, source);
  return piece ? *piece : x.view(source, part.shape);
}

/// A slice that spans several pieces of a concatenation, as a concatenation of their slices.
std::optional<Tensor> distribute_view(const Tensor& x) {
  const Node node = (*x.site().graph)[x.id()];
  const auto* view = node.as<View>();
  if (view == nullptr) return std::nullopt;
  const Node joined = (*x.site().graph)[node.operands[0]];
  const auto* inner = joined.as<Concat>();
  if (inner == nullptr || length(joined.operands) > cut_limit) return std::nullopt;
  const Affine& coordinate = view->source[inner->axis];
  const int axis = position_of(coordinate.steps, 1);
  if (axis == x.rank() || with_size(coordinate.steps, axis, 0) != Shape(x.rank(), 0)) return std::nullopt;
  std::vector<Tensor> pieces;
  Size start;
  Size border = -coordinate.offset;
  for (const NodeId id : joined.operands) {
    border += Tensor(x.site(), id).size(inner->axis);
    const Size end = min(max(border, 0), x.size(axis));
    if (end == start) continue;
    const Node part = (*x.site().graph)[x.slice(axis, start, end - start).id()];
    const auto* sliced = part.as<View>();
    const std::optional<Tensor> piece =
        sliced == nullptr ? std::nullopt : view_of_piece({x.site(), node.operands[0]}, part, sliced->source);
    if (!piece) return std::nullopt;
    pieces.push_back(*piece);
    start = end;
  }
  return concat(pieces, axis);
}

/// How many nests compute a value: those of a concatenation's pieces, or one.
int leaves_of(const Graph& graph, NodeId id) {
  if (!graph[id].is<Concat>()) return 1;
  int leaves = 0;
  for (const NodeId piece : graph[id].operands) leaves += leaves > leaf_limit ? 0 : leaves_of(graph, piece);
  return leaves;
}

/// `f(cat(a, b), c)` is `cat(f(a, c[:n]), f(b, c[n:]))`, which never stores the inner concatenation. The pieces are cut
/// again at the borders within them and at those of the other operands, if that makes few enough.
std::optional<Tensor> cut_at_borders(Site site, const Node& node, const std::vector<bool>& sole_use,
                                     int most_leaves = leaf_limit) {
  int leaves = 1;
  for (int k = 0; k < length(node.operands); ++k)
    leaves *=
        sole_use[k] && position_of(node.operands, node.operands[k]) == k ? leaves_of(*site.graph, node.operands[k]) : 1;
  const bool cuts_again = leaves <= most_leaves && site.graph->processor != Processor::gpu;
  for (int k = 0; k < length(node.operands); ++k) {
    const Node joined = (*site.graph)[node.operands[k]];
    const auto* inner = joined.as<Concat>();
    if (inner == nullptr || !sole_use[k] || length(joined.operands) > cut_limit) continue;
    std::vector<Tensor> pieces;
    Size start;
    for (const NodeId piece : joined.operands) {
      const Size count = Tensor(site, piece).size(inner->axis);
      Node part{node.primitive, {}, node.dtype, with_size(node.shape, inner->axis, count)};
      for (int other = 0; other < length(node.operands); ++other) {
        const Tensor rows = part_of({site, node.operands[other]}, inner->axis, start, count);
        part.operands.push_back((cuts_again && sole_use[other] ? distribute_view(rows).value_or(rows) : rows).id());
      }
      const std::optional<Tensor> finer = cuts_again ? cut_at_borders(site, part, sole_use, leaves - 1) : std::nullopt;
      pieces.push_back(finer ? *finer
                             : Tensor(site, piece).derive(part.primitive, part.operands, part.dtype, part.shape));
      start += count;
    }
    return concat(pieces, inner->axis);
  }
  return std::nullopt;
}

/// The one axis along which a gather repeats each row of its table several times, by indices that no data change.
std::optional<int> stretched_axis(const Graph& graph, const Node& node) {
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || node.operands.size() != 2 || !follows_from_sizes(graph, node.operands[1]))
    return std::nullopt;
  const Shape& table = graph[node.operands[0]].shape;
  if (table.size() != node.shape.size()) return std::nullopt;
  const auto others = filtered(count_to(length(table)), [&](int k) {
    const auto [kind, source] = gather->coordinates[k];
    return kind != Coordinate::Kind::axis || source != k || table[k] != node.shape[k];
  });
  const bool stretches = others.size() == 1 && gather->coordinates[others[0]].kind != Coordinate::Kind::axis &&
                         provably_le(2 * table[others[0]], node.shape[others[0]]);
  return stretches ? std::optional(others[0]) : std::nullopt;
}

/// `f(a[i], b[i])` is `f(a, b)[i]`, which is less work where `i` stretches its tables.
std::optional<Tensor> map_before_stretching(Site site, const Node& node) {
  const Graph& graph = *site.graph;
  const auto found =
      std::ranges::find_if(node.operands, [&](NodeId id) { return stretched_axis(graph, graph[id]).has_value(); });
  if (found == node.operands.end()) return std::nullopt;
  const Node stretch = graph[*found];
  const int axis = stretched_axis(graph, stretch).value_or(0);
  const Shape shape = graph[stretch.operands[0]].shape;
  const auto stretches_alike = [&](const Node& other) {
    return stretched_axis(graph, other) == axis && other.operands[1] == stretch.operands[1] &&
           graph[other.operands[0]].shape == shape &&
           other.as<Gather>()->coordinates[axis].kind == stretch.as<Gather>()->coordinates[axis].kind;
  };
  Node early{node.primitive, {}, node.dtype, shape};
  for (const NodeId id : node.operands) {
    const Tensor operand(site, id);
    if (stretches_alike(graph[id])) {
      early.operands.push_back(graph[id].operands[0]);
    } else if (operand.is_uniform_along(axis)) {
      early.operands.push_back(operand.slice(axis, 0, 1).expand(shape).id());
    } else {
      return std::nullopt;
    }
  }
  const Tensor any(site, *found);
  std::optional<Tensor> table = map_before_stretching(site, early);
  if (!table) table = any.derive(early.primitive, early.operands, early.dtype, shape);
  return any.derive(stretch.primitive, {table->id(), stretch.operands[1]}, node.dtype, node.shape);
}

/// Pieces of a short last axis would each be stored lane by lane. Selecting their columns lets one loop write whole
/// vectors, or its users compute them in place. A GPU's threads would each compute all the columns of a wider piece.
bool selects_columns(const Node& whole, const Tensor& piece) {
  const Size width = piece.shape().back();
  return whole.shape.back().is_static() && whole.shape.back().constant() <= cut_limit && width.is_static() &&
         (width == 1 || !is_for_gpu(piece));
}

/// `whole` with the columns of `piece` from position `start` of the last axis.
Tensor with_columns(Tensor whole, const Tensor& piece, int64_t start) {
  const int axis = whole.rank() - 1;
  const Tensor position = positions(whole.site(), whole.shape(), axis);
  for (int64_t k = 0; k < piece.size(axis).constant(); ++k)
    whole = where(eq(position, static_cast<double>(start + k)), piece.slice(axis, k, 1), whole);
  return whole;
}

/// A run of rows or columns among constants, as in the gradient of `x[:, 1:]` or `point[:, 0]`. Only the borders are
/// then filled, and users can be cut at them.
std::optional<Tensor> rewrite_overlay(const Tensor& base, Tensor piece, const Node& node, IndexMap region) {
  if (is_for_gpu(base) || !(*base.site().graph)[base.id()].is<Constant>() || piece.is_empty()) return std::nullopt;
  if (piece.rank() == base.rank() - 1) {
    const int selected = position_of(transformed(region, std::mem_fn(&Affine::steps)), Shape(piece.rank(), 0));
    if (selected == base.rank()) return std::nullopt;
    piece = piece.unsqueeze(selected);
    for (Affine& coordinate : region) coordinate.steps.emplace(coordinate.steps.begin() + selected, 0);
  }
  if (piece.rank() != base.rank()) return std::nullopt;
  const std::vector<int> cut = filtered(count_to(base.rank()), [&](int k) { return piece.size(k) != base.size(k); });
  if (cut.size() != 1) return std::nullopt;
  const int axis = cut[0];
  const Size start = std::exchange(region[axis].offset, 0);
  if (piece.size(axis) == 1) region[axis].steps[axis] = 1;
  const Size end = start + piece.size(axis);
  if (region != identity_map(base.rank()) || !provably_le(0, start) || !provably_le(end, base.size(axis)))
    return std::nullopt;
  if (axis == base.rank() - 1 && start.is_static() && selects_columns(node, piece))
    return with_columns(base, piece, start.constant());
  return concat({base.slice(axis, 0, start), piece, base.slice(axis, end, base.size(axis) - end)}, axis);
}

/// Every second, third or fourth element of the last axis, as in the gradient of `x[..., ::2]`, is a column once that
/// axis is folded. The base must be cheap to read: a constant, or a choice such as this rewrite makes.
std::optional<Tensor> rewrite_interleaving(const Tensor& base, const Tensor& piece, IndexMap region) {
  const Graph& graph = *base.site().graph;
  const Node& source = graph[graph[base.id()].is<Reshape>() ? graph[base.id()].operands[0] : base.id()];
  const bool is_cheap = source.is<Constant>() || (source.is<Map>() && source.as<Map>()->op == Op::select);
  if (is_for_gpu(base) || !is_cheap || base.rank() == 0 || piece.rank() != base.rank()) return std::nullopt;
  const Size start = std::exchange(region.back().offset, 0);
  const Size step = std::exchange(region.back().steps.back(), 1);
  if (!start.is_static() || !step.is_static() || step.constant() < 2 || step.constant() > cut_limit ||
      start.constant() < 0 || start.constant() >= step.constant() || region != identity_map(base.rank()) ||
      with_size(piece.shape(), base.rank() - 1, piece.shape().back() * step) != base.shape())
    return std::nullopt;
  Shape folded = piece.shape();
  folded.push_back(step);
  return with_columns(base.reshape(folded), piece.unsqueeze(piece.rank()), start.constant()).reshape(base.shape());
}

Tensor rewrite_concat(Site site, const Node& node, int axis) {
  std::vector<Tensor> pieces = transformed(node.operands, [&](NodeId id) { return Tensor(site, id); });
  const auto is_columns = [&](const Tensor& piece) { return !piece.is_empty() && selects_columns(node, piece); };
  if (axis == length(node.shape) - 1 && std::ranges::all_of(pieces, is_columns)) {
    Tensor result = pieces[0].slice(axis, 0, 1).expand(node.shape);
    int64_t start = 1;
    pieces[0] = pieces[0].slice(axis, 1, pieces[0].size(axis) - 1);
    for (const Tensor& piece : pieces) {
      result = with_columns(result, piece, start);
      start += piece.size(axis).constant();
    }
    return result;
  }
  // A concatenation that is itself a piece is written straight into the outer one.
  for (Tensor& piece : pieces) piece = distribute_view(piece).value_or(piece);
  return concat(pieces, axis);
}

}  // namespace

std::optional<Tensor> rewrite(Site site, const Node& node, const std::vector<bool>& sole_use) {
  if (node.is<Input, External, Materialize, Store, Check>() || node.operands.empty()) return std::nullopt;
  if (product(node.shape) == 0) return constant(site, 0.0, node.dtype, node.shape);
  const Tensor x(site, node.operands[0]);
  if (const auto* reduce = node.as<Reduce>()) return rewrite_reduce(x, node, *reduce);
  if (node.is<Contract>() && x.is_empty()) return constant(site, 0.0, node.dtype, node.shape);
  if (const auto* view = node.as<View>()) {
    const std::optional<Tensor> piece = view_of_piece(x, node, view->source);
    return piece ? *piece : x.view(view->source, node.shape);
  }
  if (node.is<Scatter>() && Tensor(site, node.operands[1]).is_empty()) return x;
  if (const std::optional<Tensor> chosen = is_for_gpu(x) ? choose_at_borders(site, node) : std::nullopt) return chosen;
  if (const auto* joined = node.as<Concat>()) return rewrite_concat(site, node, joined->axis);
  if (const auto* overlay = node.as<Overlay>()) {
    const Tensor piece(site, node.operands[1]);
    const std::optional<Tensor> interleaved = rewrite_interleaving(x, piece, overlay->region);
    return interleaved ? interleaved : rewrite_overlay(x, piece, node, overlay->region);
  }
  if (!node.is<Map>()) return std::nullopt;
  const std::optional<Tensor> stretched = map_before_stretching(site, node);
  return stretched ? stretched : cut_at_borders(site, node, sole_use);
}

}  // namespace axfuse
