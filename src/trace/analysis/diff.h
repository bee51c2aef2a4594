#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/model.h"

namespace axfuse::trace {

struct Change {
  struct Side {
    int64_t count = 0;
    int64_t total = 0;
  };

  std::string name;
  Side before;
  Side after;

  /// By how many percent the mean time grew. Nothing unless both sides have a time.
  [[nodiscard]] std::optional<double> percent() const;
};

struct Difference {
  /// All kernels together, with a count of one on either side.
  Change total;
  /// The largest change of total time comes first.
  std::vector<Change> kernels;
};

/// Compares kernels by name, or the operators of a trace that has no kernels.
[[nodiscard]] Difference difference(const Trace& before, const Trace& after);

}  // namespace axfuse::trace
