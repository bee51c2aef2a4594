#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "runtime/program.h"
#include "target/cpu/jit.h"
#include "target/cuda/gpu.h"

namespace axfuse {

/// What the compiler made of a graph, for people.
struct Explanation {
  struct KernelNote {
    std::string name;
    std::vector<std::string> operators;
    std::string listing;
  };
  /// A value that goes through memory from one kernel to another.
  struct RefusalNote {
    std::string producer, consumer, reason;
  };

  std::string graph;
  std::vector<KernelNote> kernels;
  std::vector<RefusalNote> refusals;
  std::vector<int> host_calls;  ///< the externals that run, by the host's numbers
};

struct Compiled {
  Program program;
  Explanation explanation;
};

/// Each is a handle to state that its copies share.
using Target = std::variant<cpu::Jit, cuda::Gpu>;

/// The whole pipeline. Throws `InternalError` for a fault of its own.
[[nodiscard]] Compiled compile(const Graph& source, Target target);

}  // namespace axfuse
