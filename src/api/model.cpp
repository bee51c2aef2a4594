#include <fmt/ranges.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/partitioner.h>
#include <oneapi/tbb/task_arena.h>

#include <set>

#include "api/state.h"
#include "export/file.h"
#include "runtime/dlpack.h"

namespace axfuse {
namespace {

Result result_of(PlainObject object) {
  struct Holder {
    PlainObject object;
    DLManagedTensor tensor;
  };
  auto* holder = new Holder{std::move(object)};
  PlainObject& held = holder->object;
  holder->tensor = {
      {held.data, {kDLCPU, 0}, length(held.sizes), dlpack_type(held.dtype), held.sizes.data(), held.strides.data(), 0},
      holder,
      [](DLManagedTensor* self) { delete static_cast<Holder*>(self->manager_ctx); }};
  return Result(&holder->tensor);
}

PlainObject argument_for(const Parameter& parameter, const DLTensor& given) {
  PlainObject object = object_of(given, "input " + parameter.name);
  if (const DType wanted = *dtype_from(parameter.dtype); object.dtype != wanted) {
    throw Error(fmt::format("input {} has type {}, but must have {}", parameter.name, info(object.dtype).name,
                            info(wanted).name));
  }
  if (object.sizes.size() != parameter.shape.size())
    throw Error(fmt::format("input {} has sizes {}, but must have {} axes", parameter.name, object.sizes,
                            parameter.shape.size()));
  if (object.dtype == DType::int64 && object.sizes.empty())
    object.integer = *reinterpret_cast<const int64_t*>(object.data);
  return object;
}

}  // namespace

PlainObject object_of(const DLTensor& tensor, const std::string& name) {
  const auto expect = [&](bool holds, const char* complaint) {
    if (!holds) throw Error(fmt::format("{} {}", name, complaint));
  };
  const std::optional<DType> dtype = dtype_from(tensor.dtype);
  expect(is_on_cpu(tensor), "is not in CPU memory");
  expect(dtype.has_value(), "has a type that axfuse lacks");
  expect(tensor.ndim == 0 || (tensor.ndim > 0 && tensor.shape != nullptr), "has no shape");
  const std::span<const int64_t> sizes(tensor.shape, tensor.ndim);
  const std::vector<int64_t> strides =
      tensor.strides == nullptr ? row_major_strides(sizes) : std::vector(tensor.strides, tensor.strides + tensor.ndim);
  const auto is_negative = [](int64_t number) { return number < 0; };
  expect(std::ranges::none_of(sizes, is_negative) && std::ranges::none_of(strides, is_negative),
         "has a negative size or stride");
  const TensorView view{static_cast<std::byte*>(tensor.data) + tensor.byte_offset, *dtype, sizes, strides};
  expect(tensor.data != nullptr || view.elements() == 0, "has no data");
  return PlainObject::borrowing(view);
}

Engine::Engine(const Settings& settings)
    : jit(cpu::Machine::host(), ObjectCache(settings.cache_folder)),
      threads{settings.threads > 0 ? settings.threads : tbb::info::default_concurrency()} {
  threads.run = [arena = std::make_shared<tbb::task_arena>(threads.count)](int workers, WorkerFunction work) {
    arena->execute([&] { tbb::parallel_for(0, workers, work, tbb::static_partitioner()); });
  };
}

Model::State::State(FrozenGraph given, Engine runner) : frozen(std::move(given)), engine(std::move(runner)) {
  std::set<std::string> missing;
  for (const Node& node : frozen.graph.nodes) {
    if (const auto* external = node.as<External>();
        external != nullptr && !PlainHost::can_run(frozen.calls[external->call].op, node, frozen.graph))
      missing.insert(frozen.calls[external->call].op);
    if (!node.is<Input>()) continue;
    const std::optional<int64_t> offset = frozen.offsets[weights.size()];
    weights.push_back(offset ? PlainObject::of_weight(node, frozen.data_at(*offset)) : PlainObject{});
    if (offset) continue;
    const std::string& name = frozen.graph.origins[node.origin].op;
    const HostValue::Kind kind = node.host_value()->kind;
    if (kind == HostValue::Kind::opaque) missing.insert("the type of input " + name);
    parameters.push_back(
        {name, dlpack_type(kind == HostValue::Kind::integer ? DType::int64 : node.dtype),
         transformed(node.shape, [](const Size& size) { return size.is_static() ? size.constant() : -1; })});
  }
  if (!missing.empty()) throw Error(fmt::format("the program needs PyTorch for {}", fmt::join(missing, ", ")));
  program = compile(frozen.graph, engine.jit).program;
}

Model Model::load(const std::filesystem::path& path, const Settings& settings) {
  return reporting_errors([&] { return Model(std::make_shared<const State>(axfuse::load(path), Engine(settings))); });
}

const std::vector<Parameter>& Model::parameters() const { return state_->parameters; }

void Model::save(const std::filesystem::path& path) const {
  reporting_errors([&] { axfuse::save(state_->frozen, path); });
}

std::vector<Result> Model::run(const std::vector<DLTensor>& arguments) const {
  const Program& program = state_->program;
  if (arguments.size() != parameters().size())
    throw Error(fmt::format("the program takes {} arguments and got {}", parameters().size(), arguments.size()));
  return reporting_errors([&] {
    PlainHost host(program.object_count, state_->engine.threads, &state_->frozen);
    for (int input = 0, next = 0; input < length(program.inputs); ++input) {
      const bool is_weight = state_->frozen.offsets[input].has_value();
      host.objects[program.inputs[input]] =
          is_weight ? state_->weights[input] : argument_for(parameters()[next], arguments[next]);
      next += static_cast<int>(!is_weight);
    }
    program.run(host, *WorkspaceLoan());
    host.write_back();
    return transformed(program.outputs, [&](NodeId id) { return result_of(host.objects[id]); });
  });
}

}  // namespace axfuse
