#pragma once

#include <optional>

#include "trace/model.h"

namespace axfuse::trace {

/// The shares of their peaks at which a kernel keeps the pipes busy.
struct Usage {
  double memory = 0;
  /// The busier of the vector and matrix pipes.
  double compute = 0;
  /// Only Ascend's counters tell this.
  double scalar = 0;
};

/// From the event's counters, or from its bytes and operations if the machine's peaks are known.
[[nodiscard]] std::optional<Usage> usage_of(const Trace& trace, const Event& event);

/// "memory", "compute" or "overhead".
[[nodiscard]] std::string_view verdict(const Usage& usage, double nanoseconds);

}  // namespace axfuse::trace
