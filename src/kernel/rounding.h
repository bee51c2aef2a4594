#pragma once

#include "fuse/nest.h"

namespace axfuse {

/// Rounding to bfloat16 must keep a long NaN from carrying into the sign. This leaves that step out where no such NaN
/// can arrive, and first shortens the NaNs of values that the innermost loop does not change, such as a row's scale.
[[nodiscard]] Nest shorten_roundings(const Nest& nest);

}  // namespace axfuse
