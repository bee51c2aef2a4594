#pragma once

#include <vector>

#include "trace/model.h"

namespace axfuse::trace {

/// Events of one track, any two of which are either apart or one inside the other. Viewers can draw only that, so a
/// track whose events overlap in other ways takes several lanes.
struct Lane {
  struct Entry {
    const Event* event;
    /// The position of its list in `Trace::lists`.
    int list;
    /// How many events of the lane are around it.
    int depth;
  };

  int track;
  /// Counts the track's lanes from zero.
  int number;
  /// In order of start.
  std::vector<Entry> entries;
};

/// By rank, and then by process and thread, with the processes that run kernels first.
[[nodiscard]] std::vector<Lane> lanes_of(const Trace& trace);

}  // namespace axfuse::trace
