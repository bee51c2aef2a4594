#pragma once

#include <vector>

#include "trace/model.h"

namespace axfuse::trace {

/// Where on the host a kernel was asked for, if that is not where its runtime call ran: Ascend's operators hand their
/// launches to a queue that another thread empties.
struct Origin {
  int kernel_track;
  int64_t kernel_start;
  Event place;
};

/// Sorts the events of one file and sets their `call` and `range`.
void link_events(Trace& trace, std::vector<Origin> origins);

}  // namespace axfuse::trace
