#pragma once

#include "fuse/group.h"
#include "ir/launch.h"

namespace axfuse {

/// A shared axis that tiles cut.
struct Cut {
  AxisId id = 0;
  /// Outer axes that continue it in memory everywhere, and so are folded into its extent.
  std::vector<AxisId> absorbed;
  TiledAxis axis;
  bool routed = false;
};

/// Chooses the axes that tiles cut, outermost first, and the tile sizes. `flat` has the group's nests with flat
/// accesses to all buffers but the `scratch` ones. Shared axes that are not listed run whole inside each tile.
[[nodiscard]] std::vector<Cut> choose_cuts(const Group& group, const std::vector<Nest>& flat,
                                           const std::vector<BufferId>& scratch);

}  // namespace axfuse
