#pragma once

#include <axfuse/axfuse.h>

#include "compile.h"
#include "export/plain_host.h"

namespace axfuse {

/// The compiler and the threads that one set of settings asks for.
struct Engine {
  explicit Engine(const Settings& settings);

  cpu::Jit jit;
  Threads threads;
};

struct Model::State {
  State(FrozenGraph given, Engine runner);

  FrozenGraph frozen;
  Engine engine;
  Program program;
  std::vector<Parameter> parameters;
  std::vector<PlainObject> weights;  ///< for each input, and empty for an argument
};

/// Throws `Error` for a tensor that kernels cannot read.
[[nodiscard]] PlainObject object_of(const DLTensor& tensor, const std::string& name);

/// Runs `work`, and lets nothing but `Error` and `std::bad_alloc` out.
template <typename Work>
auto reporting_errors(Work work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace axfuse
