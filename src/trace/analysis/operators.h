#pragma once

#include <vector>

#include "trace/model.h"

namespace axfuse::trace {

/// What kind of work a name suggests.
enum class Work : uint8_t {
  unknown,
  /// Views, allocations, and operators that only call others.
  nothing,
  elementwise,
  /// Writes a tensor that is among its inputs, or of their size, without reading it.
  overwrite,
  reduction,
  normalization,
  /// Gathers, scatters, concatenations and transposes.
  movement,
  product,
  /// Convolutions, attention, sorts and communication, which no fusing compiler takes apart.
  library,
  fused,
};

/// `name` is that of a PyTorch operator, an Ascend operator type or a kernel.
[[nodiscard]] Work classify(std::string_view name);

/// Whether a host range is an operator, such as `aten::add`, as opposed to an annotation.
[[nodiscard]] bool is_operator(std::string_view name);

/// Whether a host range is the launch of one of axfuse's kernels.
inline bool is_fused_launch(std::string_view name) { return name.starts_with("autofused_"); }

/// The positions of the host ranges that do the work, none of them inside another: fused kernels, and the outermost
/// operators that hold none.
[[nodiscard]] std::vector<int> working_ranges(const Trace& trace);

/// The kernels, or the working ranges of a trace that has none.
[[nodiscard]] std::vector<Event> work_of(const Trace& trace);

}  // namespace axfuse::trace
