#pragma once

#include "explain.h"
#include "runtime/program.h"
#include "target/ascend/npu.h"
#include "target/cpu/jit.h"
#include "target/cuda/gpu.h"

namespace axfuse {

struct Compiled {
  Program program;
  Explanation explanation;
};

/// Each is a handle to state that its copies share.
using Target = std::variant<cpu::Jit, cuda::Gpu, ascend::Npu>;

/// The whole pipeline. Throws `InternalError` for a fault of its own.
[[nodiscard]] Compiled compile(const Graph& source, Target target);

}  // namespace axfuse
