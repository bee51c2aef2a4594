#pragma once

#include "export/frozen.h"

namespace axfuse {

/// Checks of a graph from a file what lowering guarantees of its own: that every symbol is defined before its use,
/// every number is of a sane magnitude, every weight lies inside the file, and `assume_bounds`. Throws `InternalError`.
void audit(FrozenGraph& frozen);

}  // namespace axfuse
