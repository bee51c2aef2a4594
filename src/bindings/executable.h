#pragma once

#include <memory>

#include "bindings/pattern.h"
#include "bindings/torch_api.h"
#include "compile.h"

namespace axfuse {

/// A Python call that a program makes.
struct PythonCall {
  nb::object function;
  ValuePattern arguments;  ///< a tuple
  std::optional<ValuePattern> keywords;

  /// Appends the nodes among the arguments to `operands`.
  [[nodiscard]] static PythonCall of(nb::object function, const nb::tuple& arguments, const nb::dict& keywords,
                                     std::vector<NodeId>& operands);
};

/// A program with PyTorch as its host.
class Executable {
 public:
  Executable(std::shared_ptr<const TorchApi> torch, Compiled compiled, std::vector<PythonCall> calls,
             ValuePattern result, nb::object recycler);

  /// Makes calls go to `faster` whenever the integer inputs at these positions have these values. The latest wins.
  void prefer(Executable faster, std::vector<std::pair<size_t, int64_t>> integers) {
    versions_.insert(versions_.begin(), {std::make_shared<Executable>(std::move(faster)), std::move(integers)});
  }

  /// Empties the list, so that each input is freed after its last use.
  [[nodiscard]] nb::object run_boxed(const nb::list& inputs) const;

  /// For Dynamo, which must not trace the Python that a run calls. `set_tracer` returns the tracer that it replaces.
  [[nodiscard]] nb::object run_untraced(nb::handle set_tracer, const nb::args& inputs) const;

  /// For a caller without AOTAutograd's wrapper: also tells autograd which inputs have changed. It ignores `prefer`.
  [[nodiscard]] nb::object run_on(std::span<PyObject* const> inputs) const;

 private:
  class Run;
  struct Version {
    std::shared_ptr<const Executable> executable;
    std::vector<std::pair<size_t, int64_t>> integers;
  };

  [[nodiscard]] const Executable& version_for(nb::handle inputs) const;

  std::shared_ptr<const TorchApi> torch_;
  Program program_;
  std::vector<Explanation::KernelNote> notes_;
  std::vector<PythonCall> calls_;
  ValuePattern result_;
  nb::object recycler_;
  std::vector<nb::object> allocations_;  ///< by object: `arguments_for_empty`, where they never change
  std::vector<Version> versions_;
};

}  // namespace axfuse
