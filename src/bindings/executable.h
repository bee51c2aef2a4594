#pragma once

#include <memory>

#include "bindings/pattern.h"
#include "bindings/torch_api.h"
#include "runtime/program.h"

namespace axfuse {

/// A Python call that a program makes.
struct PythonCall {
  nb::object function;
  ValuePattern arguments;  ///< a tuple
  std::optional<ValuePattern> keywords;
};

/// A program with PyTorch as its host.
class Executable {
 public:
  Executable(std::shared_ptr<const TorchApi> torch, Program program, std::vector<PythonCall> calls, ValuePattern result,
             nb::object recycler)
      : torch_(std::move(torch)),
        program_(std::move(program)),
        calls_(std::move(calls)),
        result_(std::move(result)),
        recycler_(std::move(recycler)) {}

  /// Empties the list, so that each input is freed after its last use.
  [[nodiscard]] nb::object run_boxed(const nb::list& inputs) const;

  /// For a caller without AOTAutograd's wrapper: also tells autograd which inputs have changed.
  [[nodiscard]] nb::object run_direct(const nb::args& inputs) const;

 private:
  class TorchHost;

  std::shared_ptr<const TorchApi> torch_;
  Program program_;
  std::vector<PythonCall> calls_;
  ValuePattern result_;
  nb::object recycler_;
};

}  // namespace axfuse
