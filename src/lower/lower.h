#pragma once

#include <string>
#include <variant>
#include <vector>

#include "lower/call.h"

namespace axfuse {

/// Why a call is left to PyTorch.
struct Fallback {
  std::string reason;
};

/// One node for each wanted result, of exactly its declared type.
using Lowered = std::vector<std::optional<NodeId>>;

/// Why a target cannot compute a node of a graph, if it cannot.
using Objection = std::optional<std::string> (*)(const Node&, const Graph&);

/// Appends the primitives that compute `call` to its graph, or leaves the graph unchanged and says why not.
[[nodiscard]] std::variant<Lowered, Fallback> lower(Call& call, Objection objection = nullptr);

/// The names of the ATen operators that have a rule.
[[nodiscard]] std::vector<std::string> lowered_operators();

}  // namespace axfuse
