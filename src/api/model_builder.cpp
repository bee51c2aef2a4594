#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "api/state.h"
#include "export/freeze.h"
#include "lower/contraction.h"
#include "lower/lower.h"
#include "runtime/dlpack.h"

namespace axfuse {
namespace {

/// What schedules assume of a size that may vary.
constexpr int64_t varying_size_hint = 256;

DType known_type(DLDataType given) {
  const std::optional<DType> dtype = dtype_from(given);
  require(dtype.has_value(), "axfuse lacks this type");
  return *dtype;
}

Op primitive_named(const std::string& name) {
  const auto* row = std::ranges::find(op_table, name, &OpInfo::name);
  if (row == op_table.end()) fail("there is no primitive {}", name);
  return row->op;
}

}  // namespace

struct ModelBuilder::State {
  Engine engine;
  Graph graph;
  std::vector<std::optional<PlainObject>> weights;  ///< for each input
  std::map<std::string, Size> sizes;

  Site site() { return {&graph, length(graph.origins) - 1}; }

  Tensor operator[](Value value) {
    require(value.id >= 0 && value.id < length(graph.nodes), "the value is not from this builder");
    return {site(), value.id};
  }

  /// `defines` allows names that are new.
  Shape shape_of(const std::vector<Extent>& extents, bool defines) {
    return transformed(extents, [&](const Extent& extent) -> Size {
      if (const auto* fixed = std::get_if<int64_t>(&extent)) {
        require(*fixed >= 0, "a size is negative");
        return *fixed;
      }
      const auto& name = std::get<std::string>(extent);
      if (!sizes.contains(name) && !defines) fail("no argument has the size {}", name);
      if (!sizes.contains(name)) sizes.emplace(name, graph.new_symbol(varying_size_hint));
      return sizes.at(name);
    });
  }

  /// Adds one operation, or throws `Error` and adds nothing that runs.
  template <typename Make>
  Value add(const std::string& name, Make make) {
    graph.origins.push_back({name, {}});
    const size_t assumptions = graph.assumptions.size();
    try {
      return {make().id()};
    } catch (const std::exception& error) {
      graph.assumptions.resize(assumptions);
      throw Error(fmt::format("{}: {}", name, error.what()));
    }
  }

  Tensor input(DType dtype, const Shape& shape, Shape strides, std::optional<PlainObject> weight) {
    const NodeId id = graph.add(
        {Input{{HostValue::Kind::tensor, std::move(strides)}, weight.has_value()}, {}, dtype, shape, site().origin});
    weights.push_back(std::move(weight));
    return {site(), id};
  }

  /// By the rule of the PyTorch operator that the last origin names.
  Tensor lowered(Call::Arguments arguments, DType dtype, Shape shape) {
    Call call(site(), graph.origins.back().op, std::move(arguments), {TensorType{dtype, std::move(shape)}});
    const auto outcome = lower(call);
    if (const auto* refusal = std::get_if<Fallback>(&outcome)) throw Error(refusal->reason);
    return {site(), *std::get<Lowered>(outcome)[0]};
  }

  static int axis_of(const Tensor& x, int axis) {
    require(axis >= -x.rank() && axis < x.rank(), "there is no such axis");
    return axis < 0 ? axis + x.rank() : axis;
  }
};

ModelBuilder::ModelBuilder(const Settings& settings) : state_(std::make_shared<State>(State{Engine(settings)})) {
  state_->graph.products = state_->engine.jit.machine().products(ProductPolicy::Use::always);
}

using Value = ModelBuilder::Value;

Value ModelBuilder::argument(const std::string& name, DLDataType dtype, const std::vector<Extent>& shape) {
  return state_->add(name, [&] {
    const DType type = known_type(dtype);
    const Shape sizes = state_->shape_of(shape, true);
    return state_->input(type, sizes, contiguous_strides(sizes), std::nullopt);
  });
}

Value ModelBuilder::weight(const DLTensor& tensor) {
  return state_->add("weight", [&] {
    const PlainObject object = object_of(tensor, "it");
    return state_->input(object.dtype, {object.sizes.begin(), object.sizes.end()},
                         {object.strides.begin(), object.strides.end()}, object);
  });
}

Value ModelBuilder::number(double value, DLDataType dtype) {
  return state_->add("number", [&] { return constant(state_->site(), value, known_type(dtype)); });
}

Value ModelBuilder::apply(const std::string& primitive, const std::vector<Value>& operands) {
  return state_->add(primitive, [&] {
    return map(primitive_named(primitive),
               transformed(operands, [&](Value value) { return Operand((*state_)[value]); }));
  });
}

Value ModelBuilder::cast(Value x, DLDataType dtype) {
  return state_->add("cast", [&] { return (*state_)[x].to(known_type(dtype)); });
}

Value ModelBuilder::reduce(const std::string& combiner, Value x, const std::vector<int>& axes) {
  return state_->add("reduce", [&] {
    const Tensor operand = (*state_)[x];
    std::vector<int> distinct;
    for (const int axis : axes) add_unique(distinct, State::axis_of(operand, axis));
    return operand.reduce(primitive_named(combiner), distinct);
  });
}

Value ModelBuilder::matmul(Value left, Value right) {
  return state_->add("matmul", [&] {
    const Tensor a = (*state_)[left];
    const Tensor b = (*state_)[right];
    const int last = a.rank() - 1;
    require(a.rank() >= 2 && b.rank() == a.rank(), "the factors need one rank, of two or more");
    require(is_float(a.dtype()) && b.dtype() == a.dtype(), "the factors need one float type");
    require(a.size(last) == b.size(last - 1), "the inner sizes differ");
    return generated_matrix_product(
               a, b.expand(with_size(with_size(a.shape(), last, b.size(last)), last - 1, a.size(last))))
        .to(a.dtype());
  });
}

Value ModelBuilder::index_select(Value x, int axis, Value index) {
  return state_->add("index_select", [&] {
    const Tensor table = (*state_)[x];
    const Shape shape = with_size(table.shape(), State::axis_of(table, axis), product((*state_)[index].shape()));
    return state_->lowered({{"self", {table}}, {"dim", {Size(axis)}}, {"index", {(*state_)[index]}}}, table.dtype(),
                           shape);
  });
}

Value ModelBuilder::index_add(Value base, int axis, Value index, Value source) {
  return state_->add("index_add", [&] {
    const Tensor self = (*state_)[base];
    return state_->lowered({{"self", {self}},
                            {"dim", {Size(axis)}},
                            {"index", {(*state_)[index]}},
                            {"source", {(*state_)[source]}},
                            {"alpha", {Size(1)}}},
                           self.dtype(), self.shape());
  });
}

Value ModelBuilder::reshape(Value x, const std::vector<Extent>& shape) {
  return state_->add("reshape", [&] { return (*state_)[x].reshape(state_->shape_of(shape, false)); });
}

Value ModelBuilder::permute(Value x, const std::vector<int>& axes) {
  return state_->add("permute", [&] {
    require(std::ranges::is_permutation(axes, count_to((*state_)[x].rank())), "each axis must be named once");
    return (*state_)[x].permute(axes);
  });
}

Value ModelBuilder::concat(const std::vector<Value>& pieces, int axis) {
  return state_->add("concat", [&] {
    const auto tensors = transformed(pieces, [&](Value value) { return (*state_)[value]; });
    const auto is_like_first = [&](const Tensor& piece) { return piece.rank() == tensors[0].rank(); };
    require(!tensors.empty() && std::ranges::all_of(tensors, is_like_first), "it needs pieces of one rank");
    return axfuse::concat(tensors, State::axis_of(tensors[0], axis));
  });
}

Model ModelBuilder::compile(const std::vector<Value>& results) const {
  return reporting_errors([&] {
    Graph graph = state_->graph;
    using Json = nlohmann::json;
    for (const Value result : results) {
      const Tensor value({&graph, 0}, (*state_)[result].id());
      graph.outputs.push_back(
          value.derive(Materialize{contiguous_strides(value.shape())}, {value.id()}, value.dtype(), value.shape())
              .id());
    }
    const auto views = transformed(
        state_->weights, [](const auto& weight) { return weight ? std::optional(weight->view()) : std::nullopt; });
    FrozenGraph frozen = freeze(graph, views, state_->engine.jit, state_->engine.threads);
    const auto state = std::make_shared<Model::State>(std::move(frozen), state_->engine);

    // So that Python can call a saved model too: positional tensors in, and a tuple out.
    const auto slots = transformed(state->parameters, [](const Parameter& parameter) {
      const Json type = {{"torch", info(*dtype_from(parameter.dtype)).name}};
      return Json::array({parameter.name, {{"slot", Json::array({parameter.name, type, nullptr})}}});
    });
    const std::vector<Json> operands(results.size(), Json{{"operand", nullptr}});
    state->frozen.signature.arguments = Json::array({{{"dict", slots}}, slots.size(), {{"tuple", operands}}}).dump();
    return Model(state);
  });
}

}  // namespace axfuse
