#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace axfuse {

/// Runs jobs 0 to `count - 1` on up to one thread for each core. Each thread calls `make_worker` once, and passes job
/// numbers to the result.
template <typename MakeWorker>
void in_parallel(size_t count, MakeWorker make_worker) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    auto worker = make_worker();
    for (size_t job = next++; job < count; job = next++) worker(job);
  };
  // Threads that end with the call leave nothing behind for a `fork` to lose.
  std::vector<std::future<void>> helpers;
  const size_t threads = std::min<size_t>(count, std::thread::hardware_concurrency());
  while (helpers.size() + 1 < threads) helpers.push_back(std::async(std::launch::async, work));
  if (count > 0) work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace axfuse
