#pragma once

#include "target/ascend/tile_program.h"

namespace axfuse::ascend {

/// Throws `InternalError` unless the program obeys the chip: its tiles fit and are aligned, it has only instructions
/// that exist for their types, and its pipes cannot race. The simulator enforces none of this.
void verify(const TileProgram& program);

}  // namespace axfuse::ascend
