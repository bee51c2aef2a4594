#include "lower/selection.h"

#include "ir/support.h"
#include "lower/formulas.h"

namespace axfuse {
namespace {

Coordinate index_coordinate(int position, bool wraps) {
  return {wraps ? Coordinate::Kind::wrapped_index : Coordinate::Kind::index, position};
}

/// Whether PyTorch checks the indices into an empty tensor differs from operator to operator.
void leave_empty_to_pytorch(const Shape& from) { only_if(product(from) != 0, "the indexed tensor is empty"); }

/// The coordinates with indices counted among `operands`, to which the indices are appended.
std::vector<Coordinate> attach(const Selection& selection, std::vector<NodeId>& operands) {
  std::vector<Coordinate> coordinates = selection.coordinates;
  for (Coordinate& coordinate : coordinates) {
    if (coordinate.kind != Coordinate::Kind::axis) coordinate.source += length(operands);
  }
  for (const Tensor& index : selection.indices) operands.push_back(index.expand(selection.shape).id());
  return coordinates;
}

/// The elements of a vector, with any unit axes, that casts positions and constants, adds, multiplies and divides them.
/// Empty for another one.
std::vector<Literal> values_of(const Graph& graph, NodeId id, int64_t count, int depth = 0) {
  constexpr int depth_limit = 16;
  const Node& node = graph[id];
  if (const auto* fixed = node.as<Constant>()) return std::vector(count, convert(fixed->value, node.dtype));
  if (depth > depth_limit || product(node.shape) != count) return {};
  if (node.is<View>() && graph[node.operands[0]].shape.empty()) {
    const std::vector<Literal> single = values_of(graph, node.operands[0], 1, depth + 1);
    return single.empty() ? single : std::vector(count, single[0]);
  }
  const int axis = position_of(node.shape, count);
  const auto counts_up = [&](const Affine& at) {
    return axis < length(node.shape) && at.offset == 0 && at.steps[axis] == 1;
  };
  if (const auto* iota = node.as<Iota>(); iota != nullptr && counts_up(iota->value))
    return transformed(count_to(static_cast<int>(count)), [](int k) { return Literal(int64_t{k}); });
  if (const auto* view = node.as<View>(); view != nullptr && std::ranges::any_of(view->source, counts_up))
    return values_of(graph, node.operands[0], count, depth + 1);
  const auto* map = node.as<Map>();
  if (map == nullptr) return {};
  const Op op = map->op;
  if (op != Op::cast && !(is_float(node.dtype) && contains(std::array{Op::add, Op::mul, Op::div}, op))) return {};
  std::vector<Literal> values = values_of(graph, node.operands[0], count, depth + 1);
  const std::vector<Literal> others = op == Op::cast ? values : values_of(graph, node.operands[1], count, depth + 1);
  if (values.empty() || others.empty()) return {};
  for (int64_t k = 0; k < count; ++k) {
    const double a = as_double(values[k]);
    const double b = as_double(others[k]);
    values[k] =
        convert(op == Op::cast ? values[k] : (op == Op::add ? a + b : (op == Op::mul ? a * b : a / b)), node.dtype);
  }
  return values;
}

}  // namespace

std::vector<Tensor> grid_lines(Call& call) {
  const Tensor x = call.tensor();
  const std::vector<std::optional<Tensor>> given = call.optional_tensors("indices");
  const auto count = static_cast<int>(std::ranges::count_if(given, &std::optional<Tensor>::has_value));
  if (count < 2 || length(given) != x.rank() || x.is_empty()) return {};
  std::vector<Tensor> lines;
  for (int axis = x.rank() - count; axis < x.rank(); ++axis) {
    const std::optional<Tensor>& index = given[axis];
    const int inner = x.rank() - axis;
    if (!index || !follows_from_sizes(*x.site().graph, index->id()) || index->is_empty() || index->rank() < inner ||
        index->rank() > count || index->size(index->rank() - inner) != product(index->shape())) {
      return {};
    }
    lines.push_back(*index);
  }
  return lines;
}

std::optional<int64_t> repeats_in(const Tensor& line, const Size& size) {
  constexpr int64_t longest = 1 << 16;
  const Size count = product(line.shape());
  if (line.dtype() != DType::int64 || !count.is_static() || !size.is_static() || count.constant() > longest ||
      !exact_div(count, size))
    return std::nullopt;
  const int64_t repeats = count.constant() / size.constant();
  const auto wanted =
      transformed(count_to(static_cast<int>(count.constant())), [&](int k) { return Literal(k / repeats); });
  return values_of(*line.site().graph, line.id(), count.constant()) == wanted ? std::optional(repeats) : std::nullopt;
}

Selection along_one_axis(int axis, const Tensor& index, bool wraps, Shape shape) {
  auto coordinates = transformed(count_to(length(shape)), [](int k) { return Coordinate{Coordinate::Kind::axis, k}; });
  coordinates[axis] = index_coordinate(0, wraps);
  return {coordinates, {index}, std::move(shape)};
}

Tensor checked_index(Call& call, const Tensor& index, int axis, const Size& size, IndexRule rule) {
  only_if(index.dtype() == DType::int64 || index.dtype() == DType::int32, "the index is a mask or not an integer");
  const Tensor distinct = compact(index).to(DType::int64);
  const Tensor bad = (distinct < scalar(call.site(), rule.wraps ? -size : 0, DType::int64)) |
                     (distinct >= scalar(call.site(), size, DType::int64));
  call.check(bad, distinct, rule.error,
             fmt::format("index {{value}} is out of bounds for dimension {} with size {{bound}}", axis), size);
  return distinct.expand(index.shape());
}

Selection select_elements(Call& call, const Shape& from, int axis, const Tensor& index) {
  leave_empty_to_pytorch(from);
  only_if(index.rank() == length(from), "the index has another rank");
  for (int k = 0; k < index.rank(); ++k) {
    if (k != axis) call.expect_at_most(index.size(k), from[k], "the index is larger than the tensor");
  }
  return along_one_axis(axis, checked_index(call, index, axis, from[axis], {ErrorKind::runtime}), false, index.shape());
}

Selection select_slices(Call& call, const Shape& from, int axis, const Tensor& index, IndexRule rule) {
  leave_empty_to_pytorch(from);
  const Tensor flat = checked_index(call, index, axis, from[axis], rule).along(axis, length(from));
  return along_one_axis(axis, flat, rule.wraps, with_size(from, axis, flat.size(axis)));
}

AdvancedSelection select_advanced(Call& call, const Shape& from) {
  leave_empty_to_pytorch(from);
  std::vector<int> indexed;
  std::vector<Tensor> indices;
  Shape index_shape;
  int axis = 0;
  for (const std::optional<Tensor>& index : call.optional_tensors("indices")) {
    if (index) {
      indexed.push_back(axis);
      indices.push_back(*index);
      index_shape = broadcast(index_shape, index->shape());
    }
    ++axis;
  }
  only_if(!indexed.empty() && axis <= length(from), "the indices do not fit the tensor");

  // The index axes replace adjacent indexed axes in place, and otherwise come first.
  const int place = indexed.back() - indexed.front() + 1 == length(indexed) ? indexed.front() : 0;
  const int rank = length(from) - length(indexed) + 1;
  Selection flat;
  for (axis = 0; axis < length(from); ++axis) {
    if (const int k = position_of(indexed, axis); k < length(indexed)) {
      const Tensor checked =
          checked_index(call, indices[k].expand(index_shape), axis, from[axis], {ErrorKind::index, true});
      flat.coordinates.push_back(index_coordinate(k, true));
      flat.indices.push_back(checked.along(place, rank));
    } else {
      const int kept = length(flat.shape);
      flat.coordinates.push_back({Coordinate::Kind::axis, kept < place ? kept : kept + 1});
      flat.shape.push_back(from[axis]);
    }
  }
  Shape shape = flat.shape;
  shape.insert(shape.begin() + place, index_shape.begin(), index_shape.end());
  flat.shape.insert(flat.shape.begin() + place, product(index_shape));
  return {flat, shape};
}

Tensor gather(const Tensor& from, const Selection& selection) {
  std::vector<NodeId> operands = {from.id()};
  const Gather primitive{attach(selection, operands)};
  return from.derive(primitive, operands, from.dtype(), selection.shape);
}

Tensor scatter(const Tensor& into, const Selection& selection, const Tensor& values, std::optional<Op> combiner) {
  std::vector<NodeId> operands = {into.id(), values.expand(selection.shape).id()};
  const Scatter primitive{attach(selection, operands), combiner};
  return into.derive(primitive, operands, into.dtype(), into.shape());
}

Tensor count_arrivals(const Shape& into, Selection selection) {
  Shape distinct = into;
  for (int axis = 0; axis < length(into); ++axis) {
    const auto [kind, source] = selection.coordinates[axis];
    if (kind != Coordinate::Kind::axis || selection.shape[source] != into[axis]) continue;
    const auto uniform = [source = source](const Tensor& index) { return index.is_uniform_along(source); };
    if (!std::ranges::all_of(selection.indices, uniform)) continue;
    distinct[axis] = selection.shape[source] = min(into[axis], 1);
    for (Tensor& index : selection.indices) index = index.slice(source, 0, distinct[axis]);
  }
  const Site site = selection.indices.front().site();
  // A narrower count converts to float in vector instructions.
  const DType type = provably_le(product(selection.shape), INT32_MAX) ? DType::int32 : DType::int64;
  return scatter(constant(site, 0.0, type, distinct), selection, constant(site, 1.0, type), Op::add);
}

}  // namespace axfuse
