#pragma once

#include "ir/graph.h"

namespace axfuse {

/// The specification of the primitives' types and shapes. Throws `InternalError` naming the rule that `node` breaks.
void verify(const Graph& graph, const Node& node);

}  // namespace axfuse
