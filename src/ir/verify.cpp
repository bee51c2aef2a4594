#include "ir/verify.h"

#include "ir/support.h"

namespace axfuse {
namespace {

bool takes(Domain domain, DType dtype) {
  if (domain == Domain::any) return true;
  if (domain == Domain::bits) return !is_float(dtype);
  return !is_half(dtype) && (is_float(dtype) || domain == Domain::number || domain == Domain::compare);
}

struct Verifier {
  const Graph& graph;
  const Node& node;

  [[nodiscard]] const Node& operand(int position) const {
    require(position >= 0 && position < length(node.operands), "an operand is missing");
    return graph[node.operands[position]];
  }
  void same_type_as(int position) const { require(operand(position).dtype == node.dtype, "types differ"); }
  void same_as(int position) const {
    same_type_as(position);
    require(operand(position).shape == node.shape, "shapes differ");
  }
  static void maps(const IndexMap& map, const Shape& from, const Shape& into) {
    require(map.size() == into.size(), "the map needs one coordinate for each axis");
    for (const Affine& coordinate : map) require(coordinate.steps.size() == from.size(), "a step is missing");
  }
  void addresses(const std::vector<Coordinate>& coordinates, const Shape& domain) const {
    require(coordinates.size() == operand(0).shape.size(), "each axis needs one coordinate");
    for (const auto& [kind, source] : coordinates) {
      if (kind == Coordinate::Kind::axis) {
        require(source >= 0 && source < length(domain), "no such axis");
      } else {
        require(operand(source).dtype == DType::int64, "indices are int64");
        require(operand(source).shape == domain, "indices have the shape of the indexed elements");
      }
    }
  }
  static void combines(Op op) {
    require(op == Op::add || op == Op::mul || op == Op::min || op == Op::max, "not a combiner");
  }

  void operator()(const Input&) const { require(node.operands.empty(), "an input has no operands"); }
  void operator()(const External&) const {
    for (const NodeId id : node.operands) require(graph[id].is_held_by_host(), "the host must hold every operand");
  }
  void operator()(const Constant& constant) const {
    require(std::holds_alternative<double>(constant.value) == is_float(node.dtype), "the literal has another type");
  }
  void operator()(const Iota& iota) const {
    require(node.dtype == DType::int64, "an iota is int64");
    maps({iota.value}, node.shape, {1});
  }
  void operator()(const Map& map) const {
    const OpInfo& op = info(map.op);
    require(map.op != Op::narrow, "only kernels have this primitive");
    require(length(node.operands) == op.arity, "wrong number of operands");
    const DType type = operand(op.arity - 1).dtype;
    for (int k = 0; k < op.arity; ++k) {
      require(operand(k).shape == node.shape, "shapes differ");
      require(operand(k).dtype == (map.op == Op::select && k == 0 ? DType::boolean : type), "types differ");
    }
    require(takes(op.domain, type), "the primitive does not take this type");
    if (map.op == Op::bitcast) {
      require(byte_size(type) == byte_size(node.dtype), "widths differ");
    } else if (map.op != Op::cast) {
      require(node.dtype == result_type(map.op, type), "wrong result type");
    }
  }
  void operator()(const View& view) const {
    same_type_as(0);
    maps(view.source, node.shape, operand(0).shape);
  }
  void operator()(const Reshape&) const {
    same_type_as(0);
    const Size difference = product(node.shape) - product(operand(0).shape);
    require(!difference.is_static() || difference == 0, "element counts differ");
  }
  void operator()(const Concat& concat) const {
    require(!node.operands.empty(), "there is a piece");
    Size total;
    for (int k = 0; k < length(node.operands); ++k) {
      same_type_as(k);
      Shape shape = operand(k).shape;
      require(concat.axis >= 0 && concat.axis < length(shape) && shape.size() == node.shape.size(), "ranks differ");
      total += std::exchange(shape[concat.axis], node.shape[concat.axis]);
      require(shape == node.shape, "shapes differ");
    }
    require(total == node.shape[concat.axis], "the pieces do not add up");
  }
  void operator()(const Overlay& overlay) const {
    same_as(0);
    same_type_as(1);
    maps(overlay.region, operand(1).shape, node.shape);
  }
  void operator()(const Gather& gather) const {
    same_type_as(0);
    addresses(gather.coordinates, node.shape);
  }
  void operator()(const Scatter& scatter) const {
    same_as(0);
    same_type_as(1);
    addresses(scatter.coordinates, operand(1).shape);
    if (scatter.combiner) combines(*scatter.combiner);
  }
  void reduces(const std::vector<int>& axes) const {
    same_type_as(0);
    require(!is_half(node.dtype), "16-bit floats are not accumulated in");
    Shape shape = operand(0).shape;
    for (const int axis : axes) {
      require(axis >= 0 && axis < length(shape), "no such axis");
      shape[axis] = 1;
    }
    require(shape == node.shape, "wrong result shape");
  }
  void operator()(const Reduce& reduce) const {
    combines(reduce.combiner);
    reduces(reduce.axes);
  }
  void operator()(const Contract& contract) const {
    reduces(contract.axes);
    same_type_as(1);
    require(is_float(node.dtype) && operand(1).shape == operand(0).shape, "factors are floats of one shape");
  }
  void operator()(const Segments& segments) const {
    same_type_as(0);
    combines(segments.combiner);
    require(!is_half(node.dtype), "16-bit floats are not accumulated in");
    require(
        !node.shape.empty() && !operand(0).shape.empty() &&
            std::equal(node.shape.begin() + 1, node.shape.end(), operand(0).shape.begin() + 1, operand(0).shape.end()),
        "rows differ");
    for (const int k : {1, 2}) {
      require(operand(k).dtype == DType::int64 && operand(k).shape == Shape{node.shape.at(0)},
              "each row needs a range");
    }
  }
  void operator()(const Scan& scan) const {
    same_as(0);
    combines(scan.combiner);
    require(!is_half(node.dtype), "16-bit floats are not accumulated in");
    require(scan.axis >= 0 && scan.axis < length(node.shape), "no such axis");
  }
  void operator()(const Check&) const {
    require(operand(0).dtype == DType::boolean && operand(1).dtype == DType::int64, "wrong operand types");
    require(operand(0).shape == node.shape && operand(1).shape == node.shape, "shapes differ");
  }
  void operator()(const Materialize& materialize) const {
    same_as(0);
    require(!materialize.strides || materialize.strides->size() == node.shape.size(), "each axis needs a stride");
  }
  void operator()(const Store&) const {
    same_as(0);
    same_as(1);
    require(operand(0).is<Input>() && operand(1).is<Materialize>(), "a store writes a materialized value to an input");
  }
};

}  // namespace

void verify(const Graph& graph, const Node& node) {
  for (const NodeId id : node.operands) {
    require(id >= 0 && id < length(graph.nodes), "operands come before their users");
    const HostValue* held = graph[id].host_value();
    require(node.is<External>() || held == nullptr || held->kind == HostValue::Kind::tensor, "operands are tensors");
  }
  const int count = length(node.operands);
  require(!node.is<Constant, Iota>() || count == 0, "it has no operands");
  require(!node.is<View, Reshape, Reduce, Scan, Materialize>() || count == 1, "it has one operand");
  require(!node.is<Overlay, Contract, Check, Store>() || count == 2, "it has two operands");
  std::visit(Verifier{graph, node}, node.primitive);
}

}  // namespace axfuse
