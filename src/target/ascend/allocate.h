#pragma once

#include "target/ascend/tile_program.h"

namespace axfuse::ascend {

/// Doubles the tiles that transfers touch, and gives every tile an address. Tiles that are not in use at the same
/// time share memory. Returns the bytes that they need, which may be more than there are.
[[nodiscard]] int allocate(TileProgram& program);

}  // namespace axfuse::ascend
