#pragma once

#include "ir/graph.h"

namespace axfuse {

/// For a graph that no tracer guards: makes sure that no size is negative and every access stays inside its tensor.
/// What only a call's sizes can decide becomes an assumption; what can never hold throws `InternalError`.
void assume_bounds(Graph& graph);

}  // namespace axfuse
