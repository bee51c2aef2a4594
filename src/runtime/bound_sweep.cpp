#include "runtime/bound_sweep.h"

#include "ir/support.h"
#include "runtime/workers.h"

namespace axfuse {
namespace {

/// What sorting a source to its tile costs, and what reading it out of order adds.
constexpr int64_t sorting_cost = 100;
constexpr int64_t disorder_cost = 35;

std::span<int64_t> evaluate(const SizeList& sizes, std::span<const int64_t> symbols,
                            std::pmr::monotonic_buffer_resource& memory) {
  const std::span values(std::pmr::polymorphic_allocator<int64_t>(&memory).allocate(sizes.constants.size()),
                         sizes.constants.size());
  std::ranges::copy(sizes.constants, values.begin());
  for (const auto& [position, size] : sizes.symbolic) values[position] = size.evaluate(symbols);
  return values;
}

}  // namespace

BoundSweep::BoundSweep(const Sweep& sweep, std::span<const NestFunction> functions, const Workspace& workspace,
                       Host& host, std::pmr::monotonic_buffer_resource& memory)
    : axes_(&memory),
      calls_(&memory),
      bases_(evaluate(sweep.arguments.bases, workspace.symbols, memory)),
      steps_(&memory) {
  const auto value = [&](const Size& size) { return size.evaluate(workspace.symbols); };
  for (const TiledAxis& axis : sweep.axes) {
    const int64_t extent = value(axis.extent);
    const int64_t tile = std::max<int64_t>(value(axis.tile), 1);
    axes_.push_back({extent, tile, (extent + tile - 1) / tile, axis.reduced});
    (axis.reduced ? reduced_tiles_ : kept_tiles_) *= axes_.back().count;
  }
  copies_ = value(sweep.copies);
  cost_ = std::max<int64_t>(value(sweep.cost), 1);
  calls_.reserve(sweep.calls.size());
  for (const NestCall& call : sweep.calls) {
    const auto applies = [&](const EmptyAxisGuard& g) { return value(g.axis_size) == 0 && value(g.index_count) > 0; };
    if (std::ranges::none_of(call.guards, applies)) calls_.emplace_back(functions[call.function], call.first_argument);
  }
  for (size_t k = 0; k < bases_.size(); ++k) {
    if (const int buffer = sweep.arguments.buffers[k]; buffer >= 0)
      bases_[k] = wrapping_add(bases_[k], reinterpret_cast<int64_t>(workspace.addresses[buffer]));
  }
  steps_.reserve(sweep.arguments.by_variable.size());
  for (const auto& [arguments, steps] : sweep.arguments.by_variable) {
    // What is not written anew stays in the other threads' caches.
    steps_.push_back({arguments, steps.symbolic.empty() ? steps.constants.data()
                                                        : evaluate(steps, workspace.symbols, memory).data()});
  }
  if (!sweep.routes.empty()) route_sources(sweep, workspace, host);
}

void BoundSweep::run(int64_t first_task, int64_t end_task, int64_t* frame, void* scratch, Report& report) const {
  if (first_task == end_task) return;
  std::ranges::copy(bases_, std::fill_n(frame, steps_.size(), 0));
  set(frame, tile_variable::scratch, reinterpret_cast<int64_t>(scratch));
  // Tasks count through the copies, and then through the kept tiles.
  int64_t copy = first_task % copies_;
  move_to(first_task / copies_, false, frame);
  for (int64_t task = first_task; task < end_task; ++task) {
    set(frame, tile_variable::copy, copy);
    const int64_t first = copies_ == 1 ? 0 : reduced_tiles_ * copy / copies_;
    const int64_t end = copies_ == 1 ? reduced_tiles_ : reduced_tiles_ * (copy + 1) / copies_;
    if (first < end) move_to(first, true, frame);
    for (int64_t tile = first; tile < end; ++tile) {
      for (const auto& [function, argument] : calls_) function(frame + steps_.size() + argument, &report);
      advance(true, frame);
    }
    if (++copy < copies_) continue;
    copy = 0;
    advance(false, frame);
  }
}

void BoundSweep::set(int64_t* frame, int variable, int64_t value) const {
  const int64_t change = value - std::exchange(frame[variable], value);
  if (change == 0) return;
  int64_t* arguments = frame + steps_.size();
  const int64_t* step = steps_[variable].steps;
  for (const int k : steps_[variable].arguments)
    arguments[k] = wrapping_add(arguments[k], wrapping_mul(*step++, change));
}

void BoundSweep::route_sources(const Sweep& sweep, const Workspace& workspace, Host& host) {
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
  const int sorters = share_out(sources * sorting_cost, 2 * cost_per_worker, host);
  // Sorting starts the threads twice more.
  const int64_t sorted_cost =
      sources * sorting_cost / sorters + 2 * cost_per_worker + (cost_ + sources * disorder_cost) / workers;
  const bool sorting_pays = !axis.reduced && sorted_cost < cost_;
  routed_ = route(vectors, {axis.extent, axis.tile, sorting_pays ? workers : 1}, sorters, host);
  axis.count = (axis.reduced ? reduced_tiles_ : kept_tiles_) = length(routed_.borders) - 1;
}

void BoundSweep::enter(int k, int64_t tile, int64_t* frame) const {
  const auto set_range = [&](int variable, int64_t start, int64_t end) {
    set(frame, variable, start);
    set(frame, variable + 1, end - start);
    set(frame, variable + 2, (end - start) / rows_in_bundle);
  };
  const BoundAxis& axis = axes_[k];
  positions(frame)[k] = tile;
  if (routed_.starts.empty())
    return set_range(tile_variable::origin(k), tile * axis.tile, std::min((tile + 1) * axis.tile, axis.extent));
  set_range(tile_variable::origin(0), routed_.borders[tile], routed_.borders[tile + 1]);
  for (int route = 0; route < length(routed_.starts); ++route)
    set_range(tile_variable::route_start(route), routed_.starts[route][tile], routed_.starts[route][tile + 1]);
}

void BoundSweep::move_to(int64_t number, bool reduced, int64_t* frame) const {
  for (int k = length(axes_) - 1; k >= 0; --k) {
    if (axes_[k].reduced != reduced) continue;
    enter(k, number % axes_[k].count, frame);
    number /= axes_[k].count;
  }
}

void BoundSweep::advance(bool reduced, int64_t* frame) const {
  for (int k = length(axes_) - 1; k >= 0; --k) {
    if (axes_[k].reduced != reduced) continue;
    const int64_t next = positions(frame)[k] + 1;
    if (next < axes_[k].count) return enter(k, next, frame);
    enter(k, 0, frame);
  }
}

}  // namespace axfuse
