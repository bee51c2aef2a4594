#pragma once

#include "trace/model.h"

namespace axfuse::trace {

/// Fills in the bytes and operations of the details that lack them, where the operator and its shapes tell.
void estimate_work(Trace& trace);

}  // namespace axfuse::trace
