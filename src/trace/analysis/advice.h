#pragma once

#include <string>
#include <vector>

#include "trace/model.h"

namespace axfuse::trace {

/// Unfused memory-bound operators that run one after the other, more than once.
struct Chain {
  std::vector<std::string> operators;
  int64_t count = 0;
  int64_t total = 0;
};

struct Advice {
  /// Of all kernels, or of all operators in a trace without kernels.
  int64_t total = 0;
  /// No event is in two of them. The largest total comes first.
  std::vector<Chain> chains;
};

[[nodiscard]] Advice advise(const Trace& trace);

}  // namespace axfuse::trace
