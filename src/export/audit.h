#pragma once

#include "export/frozen.h"

namespace axfuse {

/// Checks of a graph from a file what lowering guarantees of its own: that every access stays inside its tensor, every
/// weight inside the file, and every symbol is defined before its use. What only a call's sizes can decide becomes an
/// assumption. Throws `InternalError` otherwise.
void audit(FrozenGraph& frozen);

}  // namespace axfuse
