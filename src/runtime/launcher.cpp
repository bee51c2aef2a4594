#include "runtime/launcher.h"

#include <atomic>
#include <cmath>
#include <memory_resource>

#include "ir/support.h"
#include "runtime/router.h"

namespace axfuse {
namespace {

/// The cost that repays waking one more thread: about three microseconds.
constexpr int64_t cost_per_worker = 96 * 1024;
/// What sorting a source to its tile, and reading it out of order, adds to its cost.
constexpr int64_t routing_cost = 100;
constexpr int64_t indices_per_worker = 8 * 1024;
/// Each worker's share is cut into chunks, which idle workers may take over. Where tiles take equally long, a few that
/// shrink serve. A route may give one tile far more sources than the rest.
constexpr std::array shrinking_chunks = {0, 10, 18, 24, 28, 30, 31, 32};
constexpr std::array even_chunks = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32};

using Numbers = std::pmr::vector<int64_t>;

int share_out(int64_t work, int64_t work_per_worker, Host& host) {
  if (work < 2 * work_per_worker) return 1;
  return static_cast<int>(std::min<int64_t>(host.thread_count(), work / work_per_worker));
}

/// A sweep with its sizes evaluated. A task is one tile of the kept axes with one copy's share of the reduced ones.
class BoundSweep {
 public:
  BoundSweep(const Sweep& sweep, std::span<const NestFunction> functions, const Workspace& workspace, Host& host,
             std::pmr::memory_resource* memory)
      : axes_(memory),
        calls_(memory),
        bases_(memory),
        steps_(tile_variable::origin(length(sweep.axes) + length(sweep.routes)), memory) {
    const auto value = [&](const Size& size) { return size.evaluate(workspace.symbols); };
    for (const TiledAxis& axis : sweep.axes) {
      const int64_t extent = value(axis.extent);
      const int64_t tile = std::max<int64_t>(value(axis.tile), 1);
      axes_.push_back({extent, tile, (extent + tile - 1) / tile, axis.reduced});
      (axis.reduced ? reduced_tiles_ : kept_tiles_) *= axes_.back().count;
    }
    copies_ = value(sweep.copies);
    cost_ = std::max<int64_t>(value(sweep.cost), 1);
    size_t argument_count = 0;
    for (const NestCall& call : sweep.calls) argument_count += call.arguments.size();
    bases_.reserve(argument_count);
    calls_.reserve(sweep.calls.size());
    for (const NestCall& call : sweep.calls) {
      const auto applies = [&](const EmptyAxisGuard& g) { return value(g.axis_size) == 0 && value(g.index_count) > 0; };
      if (std::ranges::any_of(call.guards, applies)) continue;
      calls_.emplace_back(functions[call.function], length(bases_));
      for (const NestArgument& argument : call.arguments) {
        for (const auto& [variable, step] : argument.steps) {
          steps_[variable].resize(argument_count);
          steps_[variable][bases_.size()] = value(step);
        }
        const void* address = argument.buffer < 0 ? nullptr : workspace.addresses[argument.buffer];
        bases_.push_back(value(argument.base) + reinterpret_cast<int64_t>(address));
      }
    }
    bases_.resize(argument_count);
    if (!sweep.routes.empty()) route_sources(sweep, workspace, host);
  }

  [[nodiscard]] int64_t tasks() const { return kept_tiles_ * copies_; }
  [[nodiscard]] int64_t cost() const { return cost_; }
  /// How many numbers a worker needs to run this sweep.
  [[nodiscard]] size_t frame_size() const { return steps_.size() + bases_.size(); }

  void run(int64_t first_task, int64_t end_task, int64_t* frame, void* scratch, Report& report) const {
    if (first_task == end_task) return;
    std::ranges::copy(bases_, std::fill_n(frame, steps_.size(), 0));
    set(frame, tile_variable::scratch, reinterpret_cast<int64_t>(scratch));
    for (int64_t task = first_task; task < end_task; ++task) {
      const int64_t copy = task % copies_;
      set(frame, tile_variable::copy, copy);
      const int64_t end = reduced_tiles_ * (copy + 1) / copies_;
      for (int64_t reduced = reduced_tiles_ * copy / copies_; reduced < end; ++reduced) {
        run_tile(task / copies_, reduced, frame, report);
      }
    }
  }

 private:
  struct BoundAxis {
    int64_t extent, tile, count;
    bool reduced;
  };

  /// A frame holds the tile variables and then the arguments. Few variables change from one tile to the next.
  void set(int64_t* frame, int variable, int64_t value) const {
    const int64_t change = value - std::exchange(frame[variable], value);
    if (change == 0) return;
    int64_t* argument = frame + steps_.size();
    for (const int64_t step : steps_[variable]) {
      *argument = wrapping_add(*argument, wrapping_mul(step, change));
      ++argument;
    }
  }

  void route_sources(const Sweep& sweep, const Workspace& workspace, Host& host) {
    int64_t sources = 1;
    const auto vectors = transformed(sweep.routes, [&](const Route& plan) {
      const auto* indices = static_cast<const std::byte*>(workspace.addresses[plan.indices]);
      const int64_t count = plan.count.evaluate(workspace.symbols);
      sources += count;
      return IndexVector{indices + plan.offset.evaluate(workspace.symbols) * byte_size(plan.dtype),
                         plan.dtype,
                         plan.stride.evaluate(workspace.symbols),
                         count,
                         plan.wraps,
                         static_cast<int32_t*>(workspace.addresses[plan.positions])};
    });
    BoundAxis& axis = axes_[0];
    const int workers = workers_for(cost_, host);
    const bool sorting_pays = !axis.reduced && cost_ / sources * (workers - 1) >= routing_cost;
    routed_ = route(vectors, {axis.extent, axis.tile, sorting_pays ? workers : 1},
                    share_out(sources, indices_per_worker, host), host);
    axis.count = (axis.reduced ? reduced_tiles_ : kept_tiles_) = length(routed_.borders) - 1;
  }

  void run_tile(int64_t kept, int64_t reduced, int64_t* frame, Report& report) const {
    const auto set_range = [&](int variable, int64_t start, int64_t end) {
      set(frame, variable, start);
      set(frame, variable + 1, end - start);
      set(frame, variable + 2, (end - start) / rows_in_bundle);
    };
    if (routed_.starts.empty()) {
      for (int k = length(axes_) - 1; k >= 0; --k) {
        const BoundAxis& axis = axes_[k];
        int64_t& rest = axis.reduced ? reduced : kept;
        const int64_t origin = rest % axis.count * axis.tile;
        set_range(tile_variable::origin(k), origin, std::min(origin + axis.tile, axis.extent));
        rest /= axis.count;
      }
    } else {
      const int64_t tile = kept + reduced;  // along the one axis
      set_range(tile_variable::origin(0), routed_.borders[tile], routed_.borders[tile + 1]);
      for (int k = 0; k < length(routed_.starts); ++k)
        set_range(tile_variable::route_start(k), routed_.starts[k][tile], routed_.starts[k][tile + 1]);
    }
    for (const auto& [function, first_argument] : calls_) function(frame + steps_.size() + first_argument, &report);
  }

  std::pmr::vector<BoundAxis> axes_;
  std::pmr::vector<std::pair<NestFunction, int>> calls_;
  Numbers bases_;
  std::pmr::vector<Numbers> steps_;  ///< for each tile variable, its factor in each argument; empty if all are 0
  RoutedTiles routed_;
  int64_t kept_tiles_ = 1;
  int64_t reduced_tiles_ = 1;
  int64_t copies_ = 1;
  int64_t cost_ = 1;
};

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
    const BoundSweep& bound = sweeps.emplace_back(sweep, functions, workspace, host, &memory);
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

int workers_for(int64_t cost, Host& host) { return share_out(cost, cost_per_worker, host); }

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
