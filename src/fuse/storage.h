#pragma once

#include <vector>

#include "fuse/costs.h"
#include "ir/graph.h"

namespace axfuse {

/// Where one node's value lives.
struct Placement {
  /// Whether it is written to memory. Otherwise each user recomputes it.
  bool stored = false;
  /// The node whose memory it uses: itself, an input, or a `Materialize`, or the last of a chain of in-place updates.
  NodeId home = 0;
  /// For a `Materialize` of a reshaped or permuted value that is computed straight into it: that value, and the
  /// strides that it has in this memory.
  std::optional<std::pair<NodeId, Shape>> source;
  /// For a cast: whether the scan before it writes the narrower values itself.
  bool is_written_by_scan = false;
};

/// Decides for each node whether it is stored or recomputed, and which scatters and overlays update memory in place.
[[nodiscard]] std::vector<Placement> plan_storage(const Graph& graph, const Costs& costs);

}  // namespace axfuse
