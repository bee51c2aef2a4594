#include "bindings/executable.h"

#include "bindings/torch_host.h"
#include "ir/support.h"

namespace axfuse {

class Executable::Run final : public TorchHost {
 public:
  Run(const Executable& executable, nb::handle inputs)
      : TorchHost(*executable.torch_, executable.program_.object_count, executable.recycler_, executable.notes_),
        executable_(executable) {
    const std::vector<NodeId>& slots = executable.program_.inputs;
    if (nb::len(inputs) != slots.size()) {
      throw nb::type_error(fmt::format("expected {} inputs and got {}", slots.size(), nb::len(inputs)).c_str());
    }
    PyObject** item = PySequence_Fast_ITEMS(inputs.ptr());
    for (const NodeId slot : slots) objects[slot] = nb::borrow(*item++);
  }

  nb::object finish() {
    const auto device = executable_.torch_->enter_device();
    executable_.program_.run(*this, *workspace);
    return executable_.result_.fill(objects, executable_.program_.outputs, (*workspace).symbols);
  }

  void call(int external, std::span<const NodeId> operands, std::span<const int64_t> symbols, NodeId result) override {
    const auto& [function, arguments, keywords] = executable_.calls_[external];
    const nb::object named = keywords ? keywords->fill(objects, operands, symbols) : nb::object();
    objects[result] =
        checked(PyObject_Call(function.ptr(), arguments.fill(objects, operands, symbols).ptr(), named.ptr()));
  }

 private:
  const Executable& executable_;
};

const Executable& Executable::version_for(nb::handle inputs) const {
  const auto holds = [&](const std::pair<size_t, int64_t>& fixed) {
    int64_t given = 0;
    return nb::try_cast(inputs[fixed.first], given) && given == fixed.second;
  };
  return faster_ && std::ranges::all_of(fixed_integers_, holds) ? *faster_ : *this;
}

nb::object Executable::run_boxed(const nb::list& inputs) const {
  Run run(version_for(inputs), inputs);
  nb::list(inputs).clear();
  return run.finish();
}

nb::object Executable::run_direct(const nb::args& inputs) const {
  Run run(version_for(inputs), inputs);
  if (!program_.written_inputs.empty()) {
    nb::list written;
    for (const int position : program_.written_inputs) written.append(inputs[position]);
    torch_->increment_versions(written);
  }
  return run.finish();
}

}  // namespace axfuse
