#pragma once

#include "ir/graph.h"

namespace axfuse {

/// Rewrites a graph into a cheaper one with the same results, bit for bit but for the order of very short sums.
///
/// It merges common subexpressions, drops dead code, unrolls short reductions, reads slices of a concatenation from
/// its pieces, and cuts elementwise work at a concatenation's borders. Inputs keep their order.
[[nodiscard]] Graph simplify(const Graph& graph);

}  // namespace axfuse
