#include "bindings/builder.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "export/freeze.h"
#include "ir/support.h"
#include "target/ascend/support.h"

namespace axfuse {

Builder::Builder(Compiler compiler, ProductPolicy::Use products) : compiler_(std::move(compiler)) {
  graph_.on_gpu = compiler_.torch->device().type() == kDLCUDA;
  if (const auto* jit = std::get_if<cpu::Jit>(&compiler_.target)) graph_.products = jit->machine().products(products);
  if (std::holds_alternative<cuda::Gpu>(compiler_.target)) graph_.processor = Processor::gpu;
  if (std::holds_alternative<ascend::Npu>(compiler_.target)) {
    graph_.processor = Processor::npu;
    graph_.widest_float = DType::float32;
    objection_ = ascend::objection_to;
  }
}

DType Builder::dtype_of(nb::handle torch_dtype) const {
  const std::optional<DType> dtype = compiler_.torch->dtype_of(torch_dtype);
  if (!dtype) fail("{} is not a native type", nb::str(torch_dtype).c_str());
  return *dtype;
}

template <typename Held>
NodeHandle Builder::add_held(Held primitive, std::vector<NodeId> operands, Type type) {
  Node node{{}, std::move(operands), DType::float32, {}, site().origin};
  if (nb::isinstance<nb::tuple>(type)) {
    node.dtype = dtype_of(type[0]);
    node.shape = nb::cast<Shape>(type[1]);
    primitive.value = {HostValue::Kind::tensor, nb::cast<Shape>(type[2])};
  } else if (!type.is_none()) {
    primitive.value = {HostValue::Kind::integer, {}, nb::cast<Size>(type)};
  }
  node.primitive = std::move(primitive);
  return {graph_.add(std::move(node))};
}

NodeHandle Builder::input(Type type, bool frozen) { return add_held(Input{{}, frozen}, {}, type); }

Argument Builder::argument_of(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<NodeHandle>(value)) return {Tensor(site(), nb::cast<NodeHandle>(value).id)};
  if (nb::isinstance<HostNumber>(value)) {
    const auto& [bits, dtype] = nb::cast<const HostNumber&>(value);
    const Tensor word = scalar(site(), bits, DType::int64);
    const Tensor number = is_float(dtype) ? bitcast(word, DType::float64) : word;
    return {number.to(dtype), true};
  }
  if (nb::isinstance<nb::bool_>(value)) return {nb::cast<bool>(value)};
  if (nb::isinstance<nb::float_>(value)) return {nb::cast<double>(value)};
  if (nb::isinstance<nb::str>(value)) return {nb::cast<std::string>(value)};
  if (nb::isinstance<nb::list>(value)) {
    std::vector<Argument> items;
    for (const nb::handle item : value) items.push_back(argument_of(item));
    return {items};
  }
  if (nb::isinstance<Size>(value)) return {nb::cast<Size>(value)};
  if (int64_t number = 0; nb::isinstance<nb::int_>(value) && nb::try_cast(value, number)) return {Size(number)};
  return {Argument::Other{}};
}

std::variant<std::vector<std::optional<NodeHandle>>, std::string> Builder::lower(const std::string& op,
                                                                                 const nb::dict& arguments,
                                                                                 const nb::list& results,
                                                                                 nb::handle default_float) {
  Call::Arguments named;
  for (const auto [name, value] : arguments) named.emplace(nb::cast<std::string>(name), argument_of(value));
  Call::Results types;
  for (const nb::handle type : results) {
    types.push_back(type.is_none() ? std::nullopt
                                   : std::optional(TensorType{dtype_of(type[0]), nb::cast<Shape>(type[1])}));
  }
  Call call(site(), op, std::move(named), std::move(types), dtype_of(default_float));
  const auto outcome = axfuse::lower(call, objection_);
  if (const auto* fallback = std::get_if<Fallback>(&outcome)) return fallback->reason;
  return transformed(std::get<Lowered>(outcome),
                     [](std::optional<NodeId> id) { return id ? std::optional(NodeHandle{*id}) : std::nullopt; });
}

std::pair<NodeHandle, int> Builder::external(nb::object function, const nb::tuple& arguments, const nb::dict& keywords,
                                             Type type, bool ordered, bool mutates, bool aliases) {
  std::vector<NodeId> operands;
  calls_.push_back(PythonCall::of(std::move(function), arguments, keywords, operands));
  const int number = length(calls_) - 1;
  return {add_held(External{{}, number, ordered, mutates, aliases}, std::move(operands), type), number};
}

NodeHandle Builder::materialize(NodeHandle value, std::optional<Shape> strides) {
  const Tensor tensor({&graph_, graph_[value.id].is<Input, External>() ? site().origin : graph_[value.id].origin},
                      value.id);
  return {tensor.derive(Materialize{std::move(strides)}, {value.id}, tensor.dtype(), tensor.shape()).id()};
}

void Builder::store(NodeHandle input, NodeHandle materialized) {
  const Tensor target(site(), input.id);
  std::ignore = target.derive(Store{}, {input.id, materialized.id}, target.dtype(), target.shape());
}

void Builder::mark_viewed(NodeHandle held) {
  Primitive& primitive = graph_.nodes[held.id].primitive;
  if (auto* input = std::get_if<Input>(&primitive)) input->value.viewed = true;
  if (auto* external = std::get_if<External>(&primitive)) external->value.viewed = true;
}

void Builder::assume(const Size& left, const Size& right, std::string complaint) {
  if (left != right) graph_.assumptions.push_back({left, right, site().origin, std::move(complaint)});
}

std::pair<FrozenGraph, std::vector<int>> Builder::freeze(nb::handle result, const nb::list& state) {
  std::ignore = ValuePattern(result, graph_.outputs);
  const TorchApi& torch = *compiler_.torch;
  const auto tensors = transformed(items_of(state), [&](nb::handle tensor) {
    return tensor.is_none() ? std::nullopt : std::optional(torch.view(tensor));
  });
  const Threads threads{torch.thread_count(),
                        [&](int workers, WorkerFunction work) { torch.run_workers(workers, work); }};
  const nb::gil_scoped_release unlocked;
  FrozenGraph frozen = axfuse::freeze(graph_, tensors, std::get<cpu::Jit>(compiler_.target), threads);
  std::vector<int> numbers;
  for (Node& node : frozen.graph.nodes) {
    if (auto* external = std::get_if<External>(&node.primitive))
      numbers.push_back(std::exchange(external->call, length(numbers)));
  }
  return {std::move(frozen), std::move(numbers)};
}

std::pair<Executable, Explanation> Builder::compile(nb::handle result, nb::object recycler) {
  ValuePattern pattern(result, graph_.outputs);
  Compiled compiled = [&] {
    const nb::gil_scoped_release unlocked;
    return axfuse::compile(graph_, compiler_.target);
  }();
  Explanation explanation = compiled.explanation;
  return {Executable(compiler_.torch, std::move(compiled), std::move(calls_), std::move(pattern), std::move(recycler)),
          std::move(explanation)};
}

}  // namespace axfuse
