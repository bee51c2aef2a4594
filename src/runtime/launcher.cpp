#include "runtime/launcher.h"

#include <atomic>
#include <cmath>
#include <memory_resource>

#include "ir/support.h"
#include "runtime/bound_sweep.h"
#include "runtime/workers.h"

namespace axfuse {
namespace {

/// Each worker's share is cut into chunks, which idle workers may take over. Where tiles take equally long, a few that
/// shrink serve. A route may give one tile far more sources than the rest.
constexpr std::array shrinking_chunks = {0, 10, 18, 24, 28, 30, 31, 32};
constexpr std::array even_chunks = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32};

/// Runs the tasks between two fractions of the sweeps' total cost.
void run_chunk(std::span<const BoundSweep> sweeps, int64_t total, double from, double to, int64_t* frame, void* scratch,
               Report& report) {
  double start = 0;
  for (const BoundSweep& sweep : sweeps) {
    const auto cost = static_cast<double>(sweep.cost());
    const auto task_at = [&](double border) {
      const double share = border == 1 ? 1 : std::clamp((border * static_cast<double>(total) - start) / cost, 0.0, 1.0);
      return std::llround(share * static_cast<double>(sweep.tasks()));
    };
    sweep.run(task_at(from), task_at(to), frame, scratch, report);
    start += cost;
  }
}

struct alignas(cache_line) Worker {
  std::atomic<int> next_chunk = 0;  ///< of its own share
  Report report;
  int failed_chunk = 0;
};

Report run_phase(const std::vector<Sweep>& phase, std::span<const NestFunction> functions, Workspace& workspace,
                 Host& host) {
  std::array<std::byte, 8192> stack;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  std::pmr::vector<BoundSweep> sweeps(&memory);
  sweeps.reserve(phase.size());
  int64_t cost = 0;
  int64_t tasks = 0;
  size_t frame_bytes = 0;
  size_t scratch_bytes = 0;
  for (const Sweep& sweep : phase) {
    const BoundSweep& bound = sweeps.emplace_back(sweep, functions, workspace, host, memory);
    cost += bound.cost();
    tasks += bound.tasks();
    frame_bytes = std::max(frame_bytes, (bound.frame_size() * sizeof(int64_t) / cache_line + 1) * cache_line);
    scratch_bytes = std::max<size_t>(scratch_bytes, sweep.scratch_bytes.evaluate(workspace.symbols));
  }
  const int count = static_cast<int>(std::clamp<int64_t>(tasks, 1, workers_for(cost, host)));
  // The gap keeps one worker's prefetcher out of the next one's memory.
  const size_t worker_bytes = frame_bytes + scratch_bytes + 16 * cache_line;
  auto* const arena = static_cast<std::byte*>(workspace.scratch.reserve(worker_bytes * count));
  const auto run = [&](int worker, double from, double to, Report& report) {
    std::byte* own = arena + worker_bytes * worker;
    run_chunk(sweeps, cost, from, to, reinterpret_cast<int64_t*>(own), own + frame_bytes, report);
  };
  if (count == 1) {
    Report report;
    run(0, 0, 1, report);
    finish_stores();
    return report;
  }

  // A worker starts on its own share, which it probably still has in cache from the kernel before, then helps others.
  const bool has_routes = std::ranges::any_of(phase, [](const Sweep& sweep) { return !sweep.routes.empty(); });
  const std::span<const int> borders = has_routes ? std::span<const int>(even_chunks) : shrinking_chunks;
  const int chunks = length(borders) - 1;
  std::pmr::vector<Worker> workers(count, &memory);
  const auto rank = [](const Worker& worker) { return std::pair(worker.report.failure, worker.failed_chunk); };
  host.run_workers(count, [&](int self) {
    for (int turn = 0; turn < count; ++turn) {
      const int owner = (self + turn) % count;
      for (int k = 0; (k = workers[owner].next_chunk.fetch_add(1, std::memory_order_relaxed)) < chunks;) {
        const int chunk = owner * chunks + k;
        Report report;
        const auto border = [&](int at) { return (owner + static_cast<double>(borders[at]) / borders.back()) / count; };
        run(self, border(k), border(k + 1), report);
        if (std::pair(report.failure, chunk) < rank(workers[self])) {
          workers[self].report = report;
          workers[self].failed_chunk = chunk;
        }
      }
    }
    finish_stores();
  });
  return std::ranges::min_element(workers, {}, rank)->report;
}

}  // namespace

Report launch(const Kernel& kernel, std::span<const NestFunction> functions, Workspace& workspace, Host& host) {
  int64_t cost = 0;
  for (const Sweep& sweep : kernel.phases[Kernel::main]) cost += sweep.cost.evaluate(workspace.symbols);
  const KernelScope scope(host, kernel.name, cost >= 2 * cost_per_worker);
  for (const std::vector<Sweep>& phase : kernel.phases) {
    if (phase.empty()) continue;
    if (const Report report = run_phase(phase, functions, workspace, host); report.failure != Report::none)
      return report;
  }
  return {};
}

}  // namespace axfuse
