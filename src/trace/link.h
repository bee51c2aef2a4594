#pragma once

#include <vector>

#include "trace/model.h"

namespace axfuse::trace {

/// A place on the host that a kernel came from, where a correlation id does not tell.
struct Origin {
  int kernel_track;
  int64_t kernel_start;
  Event place;
};

struct Origins {
  /// Ascend's operators hand their launches to a queue that another thread empties.
  std::vector<Origin> in_ranges;
  std::vector<Origin> in_calls;
};

/// Sorts the events of one file and sets their `call` and `range`.
void link_events(Trace& trace, Origins origins);

/// A kernel without a detail takes that of the host range that launched it, if it is the range's only kernel.
void inherit_details(Trace& trace);

}  // namespace axfuse::trace
