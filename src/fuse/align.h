#pragma once

#include "fuse/group.h"

namespace axfuse {

/// The part of an axis that counts `position / inner % extent`.
struct AxisPart {
  AxisId axis = 0;
  Size inner;
};

/// One loop that two groups can share.
struct Match {
  AxisPart first, second;
  Size extent;
};

/// How the shared axes of two groups line up.
struct Alignment {
  /// Their common refinement, as far as every value that passes between the groups stays within its tile.
  std::vector<Match> matches;
  /// The memory traffic that one loop over both saves: values passed on, or else the largest read by both.
  double saved_bytes = 0;
};

/// Matches axes through the buffers that both groups touch, never by size or position, so equal sizes cannot be
/// confused.
[[nodiscard]] Alignment align(const Group& first, const Group& second);

/// Splits axes until each match is a whole axis, gives it one id in both groups, and makes those the shared axes.
void refine(Group& first, Group& second, const std::vector<Match>& matches, Loops& loops);

}  // namespace axfuse
