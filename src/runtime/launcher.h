#pragma once

#include <span>

#include "ir/launch.h"
#include "runtime/host.h"
#include "runtime/workspace.h"

namespace axfuse {

/// Runs a kernel on the symbols and buffer addresses in `workspace`, with as many threads as its work repays.
/// Returns the lowest-numbered check that failed, at its first tile.
[[nodiscard]] Report launch(const Kernel& kernel, std::span<const NestFunction> functions, Workspace& workspace,
                            Host& host);

}  // namespace axfuse
