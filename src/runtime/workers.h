#pragma once

#include <atomic>

#include "runtime/host.h"

namespace axfuse {

/// The cost that repays waking one more thread: about three microseconds.
inline constexpr int64_t cost_per_worker = 96 * 1024;

/// How many threads some work repays.
[[nodiscard]] inline int share_out(int64_t work, int64_t work_per_worker, Host& host) {
  if (work < 2 * work_per_worker || host.runs_alone) return 1;
  return static_cast<int>(std::min<int64_t>(host.thread_count(), work / work_per_worker));
}

[[nodiscard]] inline int workers_for(int64_t cost, Host& host) { return share_out(cost, cost_per_worker, host); }

/// Each worker ends with this, since stores that bypass the cache are otherwise unordered.
inline void finish_stores() { std::atomic_thread_fence(std::memory_order_seq_cst); }

}  // namespace axfuse
