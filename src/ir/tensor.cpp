#include "ir/tensor.h"

#include "ir/support.h"

namespace axfuse {
namespace {

Tensor append(Site site, Primitive primitive, std::vector<NodeId> operands, DType dtype, Shape shape) {
  return {site, site.graph->add({std::move(primitive), std::move(operands), dtype, std::move(shape), site.origin})};
}

void assume_equal(Site site, const Size& a, const Size& b) {
  if (a == b) return;
  if (a.is_static() && b.is_static()) fail("sizes {} and {} differ", a.text(), b.text());
  site.graph->assumptions.push_back({a, b, site.origin});
}

std::vector<int> long_axes(const Shape& shape) {
  return filtered(count_to(length(shape)), [&](int axis) { return shape[axis] != 1; });
}

/// The view that equals a reshape which only adds or drops unit axes.
std::optional<IndexMap> unit_axis_map(const Shape& from, const Shape& into) {
  const std::vector<int> old_axes = long_axes(from);
  const std::vector<int> new_axes = long_axes(into);
  if (!std::ranges::equal(old_axes, new_axes, [&](int a, int b) { return from[a] == into[b]; })) return std::nullopt;
  IndexMap map(from.size(), Affine{0, Shape(into.size(), 0)});
  for (int k = 0; k < length(old_axes); ++k) map[old_axes[k]].steps[new_axes[k]] = 1;
  return map;
}

/// A step along a unit axis is never taken; dropping it gives equal views one spelling.
IndexMap without_unit_steps(IndexMap map, const Shape& shape) {
  for (Affine& coordinate : map) {
    for (int axis = 0; axis < length(shape); ++axis) {
      if (shape[axis] == 1) coordinate.steps[axis] = 0;
    }
  }
  return map;
}

}  // namespace

Tensor Tensor::derive(Primitive primitive, std::vector<NodeId> operands, DType dtype, Shape shape) const {
  return append(site_, std::move(primitive), std::move(operands), dtype, std::move(shape));
}

bool Tensor::is_uniform_along(int axis) const {
  if (size(axis) == 1 || node().is<Constant>()) return true;
  if (const HostValue* held = node().host_value()) return held->strides[axis] == 0;
  if (const auto* counting = node().as<Iota>()) return counting->value.steps[axis] == 0;
  const auto* inner = node().as<View>();
  return inner != nullptr && std::ranges::all_of(count_to(length(inner->source)), [&](int source_axis) {
           return inner->source[source_axis].steps[axis] == 0 ||
                  Tensor(site_, node().operands[0]).is_uniform_along(source_axis);
         });
}

bool Tensor::is_contiguous_along(int axis) const {
  if (const HostValue* held = node().host_value()) return held->strides[axis] == 1;
  const auto* inner = node().as<View>();
  return inner != nullptr && std::ranges::any_of(count_to(length(inner->source)), [&](int source_axis) {
           return inner->source[source_axis].steps[axis] == 1 &&
                  Tensor(site_, node().operands[0]).is_contiguous_along(source_axis);
         });
}

bool Tensor::seems_innermost(int axis) const { return axfuse::seems_innermost(*site_.graph, id_, axis); }

bool seems_innermost(const Graph& graph, NodeId id, int axis) {
  constexpr int steps_back = 64;
  const Node* source = &graph[id];
  for (int step = 0; step < steps_back && source->is<Map, View>(); ++step) {
    if (const auto* view = source->as<View>()) {
      const int followed = axis;
      axis = position_of(transformed(view->source, [&](const Affine& at) { return at.steps[followed]; }), 1);
      if (axis == length(view->source)) return false;
    }
    source = &graph[source->operands[0]];
  }
  const HostValue* held = source->host_value();
  return held != nullptr ? held->strides[axis] == 1 : axis == length(source->shape) - 1;
}

std::optional<Affine> Tensor::as_iota() const {
  const auto* counting = node().as<Iota>();
  return counting == nullptr ? std::nullopt : std::optional(counting->value);
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  if (const auto* fixed = node().as<Constant>()) return constant(site_, fixed->value, dtype, shape());
  return derive(Map{Op::cast}, {id_}, dtype, shape());
}

Tensor Tensor::like(Literal value) const { return constant(site_, value, dtype()); }

Tensor Tensor::view(IndexMap source, Shape shape) const {
  const int new_rank = length(shape);
  source = without_unit_steps(std::move(source), shape);
  if (shape == node().shape && source == without_unit_steps(identity_map(new_rank), shape)) return *this;
  if (const auto* fixed = node().as<Constant>()) return constant(site_, fixed->value, dtype(), shape);
  if (const auto* counting = node().as<Iota>())
    return iota(site_, compose({counting->value}, source, new_rank)[0], shape);
  if (const auto* inner = node().as<View>()) {
    return Tensor(site_, node().operands[0]).view(compose(inner->source, source, new_rank), shape);
  }
  return derive(View{std::move(source)}, {id_}, dtype(), std::move(shape));
}

Tensor Tensor::reshape(Shape shape) const {
  if (shape == node().shape) return *this;
  assume_equal(site_, product(node().shape), product(shape));
  if (const auto* fixed = node().as<Constant>()) return constant(site_, fixed->value, dtype(), shape);
  if (node().is<Reshape>()) return Tensor(site_, node().operands[0]).reshape(shape);
  if (auto map = unit_axis_map(node().shape, shape)) return view(std::move(*map), shape);
  return derive(Reshape{}, {id_}, dtype(), std::move(shape));
}

Tensor Tensor::expand(const Shape& shape) const {
  const int added = length(shape) - rank();
  require(added >= 0, "cannot expand to a lower rank");
  IndexMap map(rank(), Affine{0, Shape(shape.size(), 0)});
  for (const int axis : long_axes(node().shape)) {
    // A symbolic size that broadcast when it was traced is guarded to be 1.
    const bool broadcasts = size(axis).hint() == 1 && shape[added + axis].hint() != 1;
    assume_equal(site_, size(axis), broadcasts ? 1 : shape[added + axis]);
    map[axis].steps[added + axis] = broadcasts ? 0 : 1;
  }
  return view(std::move(map), shape);
}

Tensor Tensor::permute(const std::vector<int>& axes) const {
  IndexMap map(rank(), Affine{0, Shape(rank(), 0)});
  for (int axis = 0; axis < rank(); ++axis) map[axes[axis]].steps[axis] = 1;
  return view(std::move(map), transformed(axes, [&](int axis) { return size(axis); }));
}

Tensor Tensor::move_axis(int from, int to) const {
  std::vector<int> axes = count_to(rank());
  std::erase(axes, from);
  axes.insert(axes.begin() + to, from);
  return permute(axes);
}

Tensor Tensor::slice(int axis, const Size& start, const Size& count, const Size& step) const {
  IndexMap map = identity_map(rank());
  map[axis].offset = start;
  map[axis].steps[axis] = step;
  return view(std::move(map), with_size(shape(), axis, count));
}

Tensor Tensor::squeeze(const std::vector<int>& axes) const {
  const auto kept = filtered(count_to(rank()), [&](int axis) { return !contains(axes, axis); });
  return reshape(transformed(kept, [&](int axis) { return size(axis); }));
}

Tensor Tensor::unsqueeze(int axis) const {
  Shape sizes = shape();
  sizes.insert(sizes.begin() + axis, 1);
  return reshape(sizes);
}

Tensor Tensor::along(int axis, int rank) const { return reshape(with_size(Shape(rank, 1), axis, product(shape()))); }

Tensor Tensor::reduce(Op combiner, const std::vector<int>& axes) const {
  Shape kept = shape();
  for (const int axis : axes) kept[axis] = 1;
  std::vector<int> sorted = axes;
  std::ranges::sort(sorted);
  return derive(Reduce{combiner, sorted}, {id_}, dtype(), kept);
}

Tensor constant(Site site, Literal value, DType dtype, Shape shape) {
  return append(site, Constant{convert(value, dtype)}, {}, dtype, std::move(shape));
}

Tensor iota(Site site, Affine value, Shape shape) {
  if (value.offset.is_static() && value.steps == Shape(shape.size(), 0)) {
    return constant(site, value.offset.constant(), DType::int64, std::move(shape));
  }
  return append(site, Iota{std::move(value)}, {}, DType::int64, std::move(shape));
}

Tensor scalar(Site site, const Size& size, DType dtype) { return iota(site, {size, {}}, {}).to(dtype); }

Tensor positions(Site site, const Shape& shape, int axis) {
  return iota(site, identity_map(length(shape))[axis], shape);
}

bool follows_from_sizes(const Graph& graph, NodeId id) {
  constexpr int search_limit = 64;
  std::vector<NodeId> reached = {id};
  for (int next = 0; next < length(reached); ++next) {
    const Node& node = graph[reached[next]];
    if (node.frozen) continue;
    if (!node.is<Constant, Iota, Map, View, Reshape>() || next > search_limit) return false;
    for (const NodeId operand : node.operands) add_unique(reached, operand);
  }
  return true;
}

Tensor concat(const std::vector<Tensor>& pieces, int axis) {
  const Tensor& first = pieces.front();
  std::vector<NodeId> ids;
  Size total;
  for (const Tensor& piece : pieces) {
    if (piece.size(axis) == 0) continue;
    ids.push_back(piece.expand(with_size(first.shape(), axis, piece.size(axis))).id());
    total += piece.size(axis);
  }
  if (ids.size() <= 1) return ids.empty() ? first : Tensor(first.site(), ids.front());
  return first.derive(Concat{axis}, ids, first.dtype(), with_size(first.shape(), axis, total));
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (int axis = 0; axis < length(b); ++axis) {
    Size& size = result[a.size() - b.size() + axis];
    if (size == 1 || (size.hint() == 1 && b[axis].hint() != 1)) size = b[axis];
  }
  return result;
}

Tensor map(Op op, const std::vector<Operand>& operands) {
  const Tensor* typed = nullptr;
  Shape shape;
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand.value)) {
      typed = tensor;  // the last one, since the first of a select is its condition
      shape = broadcast(shape, tensor->shape());
    }
  }
  require(typed != nullptr, "a map needs a tensor operand");
  const auto ids = transformed(operands, [&](const Operand& operand) {
    const auto* tensor = std::get_if<Tensor>(&operand.value);
    return (tensor != nullptr ? *tensor : typed->like(std::get<double>(operand.value))).expand(shape).id();
  });
  return typed->derive(Map{op}, ids, result_type(op, typed->dtype()), shape);
}

}  // namespace axfuse
