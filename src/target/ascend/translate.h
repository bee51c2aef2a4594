#pragma once

#include "kernel/part.h"
#include "target/ascend/tile_program.h"

namespace axfuse::ascend {

/// The verified tile program of a part, with the largest tiles that fit the unified buffer.
[[nodiscard]] TileProgram translate(Part part);

}  // namespace axfuse::ascend
