#include "bindings/executable.h"

#include "bindings/torch_host.h"
#include "ir/support.h"

namespace axfuse {

PythonCall PythonCall::of(nb::object function, const nb::tuple& arguments, const nb::dict& keywords,
                          std::vector<NodeId>& operands) {
  PythonCall call{std::move(function), ValuePattern(arguments, operands)};
  if (!keywords.empty()) call.keywords.emplace(keywords, operands);
  return call;
}

class Executable::Run final : public TorchHost {
 public:
  /// `may_be_lazy` is false if guards have looked at every tensor that the program receives.
  Run(const Executable& executable, std::span<PyObject* const> inputs, bool may_be_lazy)
      : TorchHost(*executable.torch_, executable.program_.object_count, executable.recycler_, executable.notes_),
        executable_(executable),
        may_be_lazy_(may_be_lazy) {
    const std::vector<NodeId>& slots = executable.program_.inputs;
    if (inputs.size() != slots.size()) {
      throw nb::type_error(fmt::format("expected {} inputs and got {}", slots.size(), inputs.size()).c_str());
    }
    for (size_t k = 0; k < slots.size(); ++k) objects[slots[k]] = nb::borrow(inputs[k]);
  }

  nb::object finish() {
    const auto device = executable_.torch_->device().enter();
    executable_.program_.run(*this, *workspace);
    for (const auto& [stand_in, given] : stand_ins_) {
      given.attr("copy_")(stand_in);
      std::ranges::replace(objects, stand_in.ptr(), given, &nb::object::ptr);
    }
    return executable_.result_.fill(objects, executable_.program_.outputs, (*workspace).symbols);
  }

  TensorView tensor(NodeId object) override {
    TensorView view = TorchHost::tensor(object);
    // A gradient may come with its negation pending. A view without memory makes the program take a plain copy.
    if (may_be_lazy_ && executable_.torch_->is_lazy(objects[object])) view.data = nullptr;
    return view;
  }

  void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes,
                 std::span<const int64_t> strides) override {
    const nb::object& arguments = executable_.allocations_[object];
    if (!arguments) return TorchHost::allocate(object, dtype, sizes, strides);
    objects[object] =
        checked(PyObject_Call(executable_.torch_->device().empty_strided.ptr(), arguments.ptr(), nullptr));
    return TorchHost::tensor(object).data;
  }

  void* conform_written(NodeId object, DType dtype, std::span<const int64_t> strides) override {
    nb::object given = objects[object];
    void* data = conform(object, dtype, strides);
    stand_ins_.emplace_back(objects[object], std::move(given));
    return data;
  }

  void call(int external, std::span<const NodeId> operands, std::span<const int64_t> symbols, NodeId result) override {
    const auto& [function, arguments, keywords] = executable_.calls_[external];
    const nb::object named = keywords ? keywords->fill(objects, operands, symbols) : nb::object();
    objects[result] =
        checked(PyObject_Call(function.ptr(), arguments.fill(objects, operands, symbols).ptr(), named.ptr()));
  }

 private:
  const Executable& executable_;
  bool may_be_lazy_;
  std::vector<std::pair<nb::object, nb::object>> stand_ins_;  ///< each with the input that it stands for
};

Executable::Executable(std::shared_ptr<const TorchApi> torch, Compiled compiled, std::vector<PythonCall> calls,
                       ValuePattern result, nb::object recycler)
    : torch_(std::move(torch)),
      program_(std::move(compiled.program)),
      notes_(std::move(compiled.explanation.kernels)),
      calls_(std::move(calls)),
      result_(std::move(result)),
      recycler_(std::move(recycler)),
      allocations_(program_.object_count) {
  for (const Program::Step& step : program_.steps) {
    const auto* tensor = std::get_if<Program::AllocateTensor>(&step);
    if (tensor == nullptr || !is_static(tensor->shape) || !is_static(tensor->strides)) continue;
    allocations_[tensor->object] =
        torch_->arguments_for_empty(tensor->dtype, constants(tensor->shape), constants(tensor->strides));
  }
}

const Executable& Executable::version_for(nb::handle inputs) const {
  const auto holds = [&](const std::pair<size_t, int64_t>& fixed) {
    int64_t given = 0;
    return nb::try_cast(inputs[fixed.first], given) && given == fixed.second;
  };
  for (const auto& [executable, integers] : versions_) {
    if (std::ranges::all_of(integers, holds)) return *executable;
  }
  return *this;
}

nb::object Executable::run_boxed(const nb::list& inputs) const {
  Run run(version_for(inputs), items_of(inputs), true);
  nb::list(inputs).clear();
  return run.finish();
}

nb::object Executable::run_untraced(nb::handle set_tracer, const nb::args& inputs) const {
  const nb::object tracer = set_tracer(nb::none());
  nb::object result;
  try {
    result = version_for(inputs).run_on(items_of(inputs));
  } catch (...) {
    set_tracer(tracer);
    throw;
  }
  set_tracer(tracer);
  return result;
}

nb::object Executable::run_on(std::span<PyObject* const> inputs) const {
  Run run(*this, inputs, !calls_.empty());
  if (!program_.written_inputs.empty()) {
    nb::list written;
    for (const int position : program_.written_inputs) written.append(nb::handle(inputs[position]));
    torch_->increment_versions(written);
  }
  return run.finish();
}

}  // namespace axfuse
