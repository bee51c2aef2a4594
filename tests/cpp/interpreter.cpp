#include "interpreter.h"

#include <cmath>

#include "ir/print.h"
#include "ir/support.h"

namespace axfuse::testing {
namespace {

using Position = std::vector<int64_t>;

template <typename Number>
Literal compute(Op op, Number a, Number b) {
  switch (op) {
      // clang-format off
    case Op::neg: return -a;
    case Op::abs: return std::abs(a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::min: return b < a || std::isnan(b) ? b : a;
    case Op::max: return b > a || std::isnan(b) ? b : a;
    case Op::eq: return int64_t{a == b};
    case Op::ne: return int64_t{a != b};
    case Op::lt: return int64_t{a < b};
    case Op::le: return int64_t{a <= b};
    case Op::sqrt: return std::sqrt(a);
    case Op::floor: return std::floor(a);
    case Op::exp: return std::exp(a);
    // clang-format on
    default:
      fail("the interpreter lacks {}", info(op).name);
  }
}

Literal apply_op(Op op, const std::vector<Literal>& operands, DType result) {
  if (op == Op::cast) return convert(operands[0], result);
  if (op == Op::select) return operands[as_double(operands[0]) != 0 ? 1 : 2];
  const auto in_type = [&]<typename Number>(Number a) { return compute(op, a, std::get<Number>(operands.back())); };
  return convert(std::visit(in_type, operands[0]), result);
}

int64_t flat_position(const Array& array, const Position& at) {
  int64_t flat = 0;
  for (int k = 0; k < length(at); ++k) {
    require(at[k] >= 0 && at[k] < array.sizes[k], "a position is out of range");
    flat = flat * array.sizes[k] + at[k];
  }
  return flat;
}

struct Evaluator {
  const Node& node;
  const std::vector<Array>& arrays;
  const std::vector<int64_t>& symbols;
  Array& result;

  [[nodiscard]] const Array& operand(int k) const { return arrays[node.operands[k]]; }
  [[nodiscard]] Literal& result_at(const Position& at) const { return result.values[flat_position(result, at)]; }
  [[nodiscard]] Literal source_at(const Position& at) const { return operand(0).values[flat_position(operand(0), at)]; }

  template <typename Visit>
  static void for_each(const Array& array, Visit visit) {
    for (int64_t flat = 0; flat < std::ssize(array.values); ++flat) visit(flat, position_in(array.sizes, flat));
  }
  template <typename Element>
  void fill(Element element) const {
    for_each(result, [&](int64_t flat, const Position& at) { result.values[flat] = element(flat, at); });
  }

  [[nodiscard]] Position mapped(const IndexMap& map, const Position& at) const {
    return transformed(map, [&](const Affine& affine) {
      int64_t sum = affine.offset.evaluate(symbols);
      for (int k = 0; k < length(at); ++k) sum += affine.steps[k].evaluate(symbols) * at[k];
      return sum;
    });
  }

  [[nodiscard]] Position indexed(const std::vector<Coordinate>& coordinates, int64_t flat, const Position& at) const {
    return transformed(count_to(length(coordinates)), [&](int k) {
      const auto [kind, source] = coordinates[k];
      if (kind == Coordinate::Kind::axis) return at[source];
      const int64_t index = std::get<int64_t>(operand(source).values[flat]);
      return index < 0 && kind == Coordinate::Kind::wrapped_index ? index + operand(0).sizes[k] : index;
    });
  }

  void combine(Op op, Literal& total, Literal value) const { total = apply_op(op, {total, value}, node.dtype); }

  void operator()(const Constant& p) const { std::ranges::fill(result.values, p.value); }
  void operator()(const Iota& p) const {
    fill([&](int64_t, const Position& at) { return mapped({p.value}, at)[0]; });
  }
  void operator()(const Map& p) const {
    fill([&](int64_t flat, const Position&) {
      return apply_op(p.op, transformed(node.operands, [&](NodeId id) { return arrays[id].values[flat]; }), node.dtype);
    });
  }
  void operator()(const View& p) const {
    fill([&](int64_t, const Position& at) { return source_at(mapped(p.source, at)); });
  }
  void operator()(const Gather& p) const {
    fill([&](int64_t flat, const Position& at) { return source_at(indexed(p.coordinates, flat, at)); });
  }
  void operator()(const Concat& p) const {
    int64_t start = 0;
    for (const NodeId id : node.operands) {
      for_each(arrays[id], [&](int64_t flat, Position at) {
        at[p.axis] += start;
        result_at(at) = arrays[id].values[flat];
      });
      start += arrays[id].sizes[p.axis];
    }
  }
  void operator()(const Overlay& p) const {
    result = operand(0);
    for_each(operand(1),
             [&](int64_t flat, const Position& at) { result_at(mapped(p.region, at)) = operand(1).values[flat]; });
  }
  void operator()(const Scatter& p) const {
    result = operand(0);
    for_each(operand(1), [&](int64_t flat, const Position& at) {
      Literal& target = result_at(indexed(p.coordinates, flat, at));
      const Literal value = operand(1).values[flat];
      target = p.combiner ? apply_op(*p.combiner, {target, value}, node.dtype) : value;
    });
  }
  void operator()(const Reduce& p) const {
    std::ranges::fill(result.values, identity(p.combiner, node.dtype));
    for_each(operand(0), [&](int64_t flat, Position at) {
      for (const int axis : p.axes) at[axis] = 0;
      combine(p.combiner, result_at(at), operand(0).values[flat]);
    });
  }
  void operator()(const Contract& p) const {
    std::ranges::fill(result.values, 0.0);
    for_each(operand(0), [&](int64_t flat, Position at) {
      for (const int axis : p.axes) at[axis] = 0;
      combine(Op::add, result_at(at),
              apply_op(Op::mul, {operand(0).values[flat], operand(1).values[flat]}, node.dtype));
    });
  }
  void operator()(const Segments& p) const {
    fill([&](int64_t, Position at) {
      const auto range = [&, row = at[0]](int k) { return std::get<int64_t>(operand(k).values[row]); };
      Literal total = identity(p.combiner, node.dtype);
      for (at[0] = range(1); at[0] < range(1) + range(2); ++at[0]) combine(p.combiner, total, source_at(at));
      return total;
    });
  }
  void operator()(const Scan& p) const {
    result = operand(0);
    for_each(result, [&](int64_t flat, Position at) {
      if (at[p.axis]-- > 0) combine(p.combiner, result.values[flat], result_at(at));
    });
  }
  void operator()(const Reshape&) const { result.values = operand(0).values; }
  void operator()(const Materialize&) const { result = operand(0); }
  void operator()(const Store&) const { result = operand(1); }
  void operator()(const auto&) const { fail("the interpreter lacks {}", text(node)); }
};

}  // namespace

std::vector<int64_t> position_in(const std::vector<int64_t>& sizes, int64_t flat) {
  Position at(sizes.size());
  for (int k = length(sizes) - 1; k >= 0; flat /= sizes[k--]) at[k] = flat % sizes[k];
  return at;
}

std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs,
                             const std::vector<int64_t>& symbols) {
  std::vector<Array> arrays;
  auto next_input = inputs.begin();
  for (const Node& node : graph.nodes) {
    Array result{node.dtype, transformed(node.shape, [&](const Size& size) { return size.evaluate(symbols); }),
                 std::vector<Literal>(product(node.shape).evaluate(symbols))};
    if (node.is<Input>()) {
      result = *next_input++;
    } else {
      std::visit(Evaluator{node, arrays, symbols, result}, node.primitive);
    }
    arrays.push_back(std::move(result));
  }
  return arrays;
}

}  // namespace axfuse::testing
