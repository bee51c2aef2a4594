#include "ops/indexing.h"

#include <bit>

#include "lower/lower.h"
#include "ops/shapes.h"
#include "ops/table.h"

namespace axfuse::ops {
namespace {

/// A row this short is compiled for its exact length, which lets its loop unroll.
constexpr int64_t short_row = 32;
constexpr size_t program_limit = 1024;

/// Reads a request's sizes and strides as numbers, symbols and products. `key` records all that a program depends on.
/// With a graph the sizes themselves are built too, which takes many times as long.
class Generalizer {
 public:
  Generalizer(const Request& request, Graph* graph) : graph_(graph) {
    key = {request.op - operators().data(),
           position_of(request.op->reductions, request.reduce),
           static_cast<int64_t>(request.form == Form::in_place),
           request.axis(),
           static_cast<int64_t>(request.include_self),
           static_cast<int64_t>(as_double(request.alpha) != 1)};
    for (const TensorView& tensor : request.tensors) {
      const int last = length(tensor.sizes) - 1;
      if (last > 0 && last != request.axis() && tensor.sizes[last] <= short_row) add_unique(fixed_, tensor.sizes[last]);
    }
    for (const TensorView& tensor : request.tensors) add(tensor);
  }

  std::vector<int64_t> key;
  std::vector<Tensor> inputs;

  /// Equal sizes share a symbol, so the compiler knows of every equality that the operator needs.
  Size size(int64_t value) {
    if (contains(fixed_, value)) return fixed(value);
    const int known = position_of(values_, value);
    key.push_back(-1 - known);
    if (known == length(values_)) {
      values_.push_back(value);
      symbols_.push_back(symbol(value));
    }
    return symbols_[known];
  }

 private:
  Size fixed(int64_t value) {
    key.push_back(value);
    return value;
  }

  Size symbol(int64_t value) {
    const auto magnitude = static_cast<int>(std::bit_width(static_cast<uint64_t>(value)) / 2);
    key.push_back(magnitude);
    return graph_ != nullptr ? graph_->new_symbol(int64_t{1} << (2 * magnitude), 2) : Size();
  }

  Size stride(const TensorView& tensor, const Shape& shape, int axis) {
    const int64_t value = tensor.sizes[axis] == 1 ? 0 : tensor.strides[axis];
    if (value <= 1) return fixed(value);
    for (int inner = 0; inner < length(shape); ++inner) {
      if (tensor.sizes[inner] == 1 || tensor.strides[inner] * tensor.sizes[inner] != value) continue;
      key.push_back(2 + inner);
      return strides_[inner] * shape[inner];
    }
    key.push_back(-1);
    return symbol(value);
  }

  void add(const TensorView& tensor) {
    key.insert(key.end(), {static_cast<int64_t>(tensor.dtype), length(tensor.sizes)});
    const Shape shape = transformed(tensor.sizes, [&](int64_t value) { return size(value); });
    std::vector<int> inner_first = count_to(length(shape));
    std::ranges::sort(inner_first, {}, [&](int axis) { return std::pair(tensor.strides[axis], axis); });
    strides_.assign(shape.size(), 0);
    for (const int axis : inner_first) {
      key.push_back(axis);
      strides_[axis] = stride(tensor, shape, axis);
    }
    if (graph_ == nullptr) return;
    const NodeId id = graph_->add({Input{{HostValue::Kind::tensor, strides_}}, {}, tensor.dtype, shape});
    inputs.emplace_back(Site{graph_, length(graph_->origins) - 1}, id);
  }

  Graph* graph_;
  std::vector<int64_t> fixed_ = {1};
  std::vector<int64_t> values_;
  Shape symbols_;
  Shape strides_;
};

Argument alpha_of(const Request& request, Site site) {
  const Size bits = site.graph->new_symbol(0, std::nullopt);
  site.graph->add({Input{{HostValue::Kind::integer, {}, bits}}});
  if (as_double(request.alpha) == 1) return {Size(1)};
  const Tensor word = scalar(site, bits, DType::int64);
  return {is_float(request.self().dtype) ? bitcast(word, DType::float64) : word};
}

Graph graph_of(const Request& request) {
  Graph graph;
  graph.origins.push_back({std::string(request.op->name), {}});
  Generalizer generalizer(request, &graph);
  const Tensor self = generalizer.inputs[0];
  const Argument alpha = alpha_of(request, self.site());

  Call::Arguments arguments;
  auto next_tensor = generalizer.inputs.begin();
  for (const Parameter& parameter : request.op->parameters) {
    Argument& argument = arguments[std::string(parameter.name)];
    if (parameter.role == Parameter::Role::tensor) argument = {*next_tensor++};
    if (parameter.role == Parameter::Role::dim) argument = {Size(request.axis())};
    if (parameter.role == Parameter::Role::reduce) argument = {std::string(request.reduce)};
    if (parameter.role == Parameter::Role::include_self) argument = {request.include_self};
    if (parameter.role == Parameter::Role::alpha) argument = alpha;
  }
  const Shape shape = transformed(result_sizes(request), [&](int64_t value) { return generalizer.size(value); });
  Call call(self.site(), std::string(request.op->name), std::move(arguments), {TensorType{self.dtype(), shape}});
  const auto lowered = lower(call);
  if (const auto* fallback = std::get_if<Fallback>(&lowered)) fail("{}: {}", request.op->name, fallback->reason);

  const NodeId value = *std::get<Lowered>(lowered)[0];
  if (request.form == Form::in_place) {
    const Tensor updated = self.derive(Materialize{}, {value}, self.dtype(), shape);
    std::ignore = self.derive(Store{}, {self.id(), updated.id()}, self.dtype(), shape);
  } else {
    graph.outputs = {self.derive(Materialize{contiguous_strides(shape)}, {value}, self.dtype(), shape).id()};
  }
  return graph;
}

}  // namespace

std::shared_ptr<const Compiled> IndexingPrograms::find(const Request& request) {
  std::vector<int64_t> key = Generalizer(request, nullptr).key;
  if (const auto known = programs_.find(key); known != programs_.end()) return known->second;
  auto compiled = std::make_shared<const Compiled>(compile(graph_of(request), jit_));
  if (programs_.size() >= program_limit) programs_.clear();
  return programs_[std::move(key)] = std::move(compiled);
}

int64_t alpha_bits(const Request& request) {
  return is_float(request.self().dtype) ? std::bit_cast<int64_t>(as_double(request.alpha))
                                        : std::get<int64_t>(request.alpha);
}

}  // namespace axfuse::ops
