#pragma once

#include "fuse/nest.h"

namespace axfuse::ascend {

/// The nest in operations that the chip has. Arithmetic is on float32, int32 and int64 alone, a comparison gives an
/// int32 0 or 1, and a cast to a narrower integer keeps its value.
///
/// Nothing relies on how the chip's minimum and maximum treat NaN. A float32 reduction by one of them gets a second
/// operand, which is the first where that is NaN and otherwise zero.
[[nodiscard]] Nest legalize(const Nest& nest);

}  // namespace axfuse::ascend
