#pragma once

#include "target/ascend/tile_program.h"

namespace axfuse::ascend {

/// A step that one pipe may start while another, or the same, still uses its memory.
struct Race {
  int step = 0;
  Use earlier, later;
};

/// The races for any trip counts of the loops. Each is found on the assumption that those before it are mended.
/// Throws `InternalError` for a flag that would be lost or waited for in vain.
[[nodiscard]] std::vector<Race> find_races(const TileProgram& program);

/// Adds the flags and barriers that mend every race.
///
/// Two pipes always meet, each waiting for the other. A load then knows that the arithmetic of the iteration before
/// has finished, so it may fill that copy of its tile while this iteration computes. One flag serves each direction,
/// since neither pipe can come round to it twice.
void synchronize(TileProgram& program);

}  // namespace axfuse::ascend
