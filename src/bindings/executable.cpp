#include "bindings/executable.h"

#include "ir/support.h"

namespace axfuse {
namespace {

/// Borrows one of the calling thread's workspaces. There are several when a program's operator calls another program.
class WorkspaceLoan {
 public:
  WorkspaceLoan() {
    if (idle().empty()) idle().push_back(std::make_unique<Workspace>());
    workspace_ = std::move(idle().back());
    idle().pop_back();
  }
  WorkspaceLoan(const WorkspaceLoan&) = delete;
  WorkspaceLoan& operator=(const WorkspaceLoan&) = delete;
  ~WorkspaceLoan() { idle().push_back(std::move(workspace_)); }

  Workspace& operator*() const { return *workspace_; }

 private:
  static std::vector<std::unique_ptr<Workspace>>& idle() {
    thread_local std::vector<std::unique_ptr<Workspace>> workspaces;
    return workspaces;
  }

  std::unique_ptr<Workspace> workspace_;
};

}  // namespace

class Executable::TorchHost final : public Host {
 public:
  TorchHost(const Executable& executable, nb::handle inputs)
      : executable_(executable),
        torch_(*executable.torch_),
        objects_(executable.program_.object_count),
        profiling_(torch_.is_profiling()) {
    const std::vector<NodeId>& slots = executable.program_.inputs;
    if (nb::len(inputs) != slots.size()) {
      throw nb::type_error(fmt::format("expected {} inputs and got {}", slots.size(), nb::len(inputs)).c_str());
    }
    PyObject** item = PySequence_Fast_ITEMS(inputs.ptr());
    for (const NodeId slot : slots) objects_[slot] = nb::borrow(*item++);
  }

  nb::object run() {
    const auto device = torch_.enter_device();
    const WorkspaceLoan workspace;
    executable_.program_.run(*this, *workspace);
    return executable_.result_.fill(objects_, executable_.program_.outputs, (*workspace).symbols);
  }

  TensorView tensor(NodeId object) override { return torch_.view(objects_[object]); }
  int64_t integer(NodeId object) override {
    const int64_t value = PyLong_AsLongLong(objects_[object].ptr());
    if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    return value;
  }

  void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes,
                 std::span<const int64_t> strides) override {
    objects_[object] = torch_.empty(dtype, sizes, strides, executable_.recycler_);
    return tensor(object).data;
  }

  void* conform(NodeId object, DType dtype, std::span<const int64_t> strides) override {
    objects_[object] = torch_.conformed(objects_[object], dtype, strides);
    return tensor(object).data;
  }

  bool may_overlap(NodeId a, NodeId b) override { return torch_.may_overlap(objects_[a], objects_[b]); }

  void call(int external, std::span<const NodeId> operands, std::span<const int64_t> symbols, NodeId result) override {
    const auto& [function, arguments, keywords] = executable_.calls_[external];
    const nb::object named = keywords ? keywords->fill(objects_, operands, symbols) : nb::object();
    objects_[result] =
        checked(PyObject_Call(function.ptr(), arguments.fill(objects_, operands, symbols).ptr(), named.ptr()));
  }

  void release(NodeId object) override { objects_[object].reset(); }

  void begin_kernel(const char* name, bool heavy) override {
    if (heavy && PyErr_CheckSignals() != 0) throw nb::python_error();
    if (profiling_) range_ = torch_.begin_range(name);
    if (heavy) without_gil_.emplace();
  }

  void end_kernel() noexcept override {
    without_gil_.reset();
    if (range_ != nullptr) torch_.end_range(std::exchange(range_, nullptr));
  }

  int thread_count() override { return torch_.thread_count(); }

  void run_workers(int workers, WorkerFunction work) override { torch_.run_workers(workers, work); }

  void* stream() override { return torch_.current_stream(); }

 private:
  const Executable& executable_;
  const TorchApi& torch_;
  std::vector<nb::object> objects_;
  bool profiling_;
  void* range_ = nullptr;
  std::optional<nb::gil_scoped_release> without_gil_;
};

const Executable& Executable::version_for(nb::handle inputs) const {
  const auto holds = [&](const std::pair<size_t, int64_t>& fixed) {
    int64_t given = 0;
    return nb::try_cast(inputs[fixed.first], given) && given == fixed.second;
  };
  return faster_ && std::ranges::all_of(fixed_integers_, holds) ? *faster_ : *this;
}

nb::object Executable::run_boxed(const nb::list& inputs) const {
  TorchHost host(version_for(inputs), inputs);
  nb::list(inputs).clear();
  return host.run();
}

nb::object Executable::run_direct(const nb::args& inputs) const {
  TorchHost host(version_for(inputs), inputs);
  if (!program_.written_inputs.empty()) {
    nb::list written;
    for (const int position : program_.written_inputs) written.append(inputs[position]);
    torch_->increment_versions(written);
  }
  return host.run();
}

}  // namespace axfuse
