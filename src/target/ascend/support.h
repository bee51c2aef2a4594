#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"

namespace axfuse::ascend {

/// Why the chip cannot compute a node of the graph, if it cannot.
[[nodiscard]] std::optional<std::string> objection_to(const Node& node, const Graph& graph);

}  // namespace axfuse::ascend
