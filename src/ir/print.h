#pragma once

#include <string>

#include "ir/graph.h"

namespace axfuse {

/// Different literals have different texts, the two zeros included.
[[nodiscard]] std::string text(Literal literal);

/// Pure nodes with the same text compute the same value.
[[nodiscard]] std::string text(const Node& node);

[[nodiscard]] std::string text(const Graph& graph);

}  // namespace axfuse
