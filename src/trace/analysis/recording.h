#pragma once

#include <string>
#include <vector>

#include "trace/model.h"

namespace axfuse::trace {

/// What the runtime logs for one launch of a fused kernel.
struct LoggedLaunch {
  /// A type's name and a shape.
  using Tensor = std::pair<std::string, std::vector<int64_t>>;

  std::string name;
  int64_t thread = 0;
  std::vector<std::string> operators;
  std::vector<std::string> locations;
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;
  double bytes = 0;
  double operations = 0;
};

/// Turns what PyTorch's profiler recorded into axfuse's own trace. Fused kernels get what the log says of them, and
/// they and the operators that PyTorch ran on the host become kernels. `launches` is in order of launch.
void complete_recording(Trace& trace, const std::vector<LoggedLaunch>& launches, Peaks peaks);

}  // namespace axfuse::trace
