#pragma once

#include "trace/model.h"

namespace axfuse::trace {

/// Fills in the bytes and operations of the details that lack them, where the operator and its shapes tell.
void estimate_work(Trace& trace);

/// A kernel without a detail takes that of the host range that launched it, if it is the range's only kernel.
void inherit_details(Trace& trace);

}  // namespace axfuse::trace
