#pragma once

#include <atomic>
#include <span>

#include "ir/launch.h"
#include "runtime/host.h"
#include "runtime/workspace.h"

namespace axfuse {

/// Each worker ends with this, since stores that bypass the cache are otherwise unordered.
inline void finish_stores() { std::atomic_thread_fence(std::memory_order_seq_cst); }

/// How many threads work of this cost repays.
[[nodiscard]] int workers_for(int64_t cost, Host& host);

/// Runs a kernel on the symbols and buffer addresses in `workspace`, with as many threads as its work repays.
/// Returns the lowest-numbered check that failed, at its first tile.
[[nodiscard]] Report launch(const Kernel& kernel, std::span<const NestFunction> functions, Workspace& workspace,
                            Host& host);

}  // namespace axfuse
