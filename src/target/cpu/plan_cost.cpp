#include "target/cpu/plan_cost.h"

#include <cmath>

#include "ir/support.h"
#include "target/cpu/indexed_loads.h"
#include "target/cpu/prefetch.h"

namespace axfuse::cpu {
namespace {

constexpr double loop_entry_cost = 3;
constexpr double iteration_cost = 1;
constexpr double horizontal_cost = 10;  ///< of reducing a vector to one value
constexpr double batched_horizontal_cost = 5;
constexpr double prefix_cost = 40;  ///< of the running sums within a vector
constexpr double table_cost = 8;
constexpr double transpose_cost = 6;   ///< for each vector
constexpr double straddling_cost = 4;  ///< of a store into two cache lines that were not just written

/// Whether a transposed store fills long rows in parts of cache lines, though no load needs a transpose.
bool straddles_needlessly(const Nest& nest, const Instr& store, const LoopPlan& plan,
                          const std::vector<AxisSet>& varies) {
  const auto reads_block = [&](const Instr& load) {
    if (load.kind != Instr::Kind::load) return false;
    const AxisSet moving = moving_axes(load, varies);
    return moving[plan.vector_axis] && moving[plan.blocked_axis];
  };
  const int64_t row = store.indices[0].coefficient(plan.vector_axis).hint();
  return store.is_store() && !store.cached && row > 2 * int64_t{plan.lanes} &&
         row * byte_size(store.dtype) % cache_line != 0 && std::ranges::none_of(nest.code, reads_block);
}

double access_cost(const Nest& nest, Ref ref, const LoopPlan& plan, const std::vector<AxisSet>& varies,
                   const Machine& machine) {
  const Instr& instr = nest.code[ref];
  const double lanes =
      std::clamp<double>(static_cast<double>(nest.axes[plan.vector_axis].extent.hint()), 1, plan.lanes);
  const double lane_cost = instr.write == Write::combine ? 4 : 1.5;
  const Size stride = instr.indices[0].coefficient(plan.vector_axis);
  switch (plan.patterns[ref]) {
    case Pattern::uniform:
      return instr.is_store() && !instr.reduces() ? lanes * lane_cost : 1;
    case Pattern::contiguous:
      return 1;
    case Pattern::reversed:
      return 2;
    case Pattern::transposed:
      return transpose_cost + (straddles_needlessly(nest, instr, plan, varies) ? straddling_cost : 0) +
             (walks_across_rows(nest, plan, ref) ? 2 : 0);
    case Pattern::strided:
      for (const auto& [accesses, width] : plan.columns) {
        if (!contains(accesses, ref)) continue;
        return stride == width && width <= shuffled_stride_limit
                   ? width
                   : std::max(transpose_cost, 2 * lanes / length(accesses));
      }
      if (loads_by_shuffle(instr, stride)) return 2 * std::abs(static_cast<double>(stride.constant()));
      // Elements in different cache lines also cost memory traffic.
      return lanes * (lane_cost + (std::abs(stride.hint()) >= 16 ? 1 : 0));
    default:
      if (table_in_registers(nest, ref, varies, plan.vector_axis, machine) > 0) return table_cost;
      return is_known_shuffle(nest, ref, varies, plan.vector_axis) ? 3 : lanes * (lane_cost + 1);
  }
}

}  // namespace

double cost_of(const Nest& nest, const LoopPlan& plan, const std::vector<AxisSet>& varies, const Machine& machine) {
  std::vector<double> runs = {1};  // by depth
  double total = 0;
  int outside_totals = 0;
  for (const auto& [axis, kind] : plan.loops) {
    const auto extent = static_cast<double>(std::max<int64_t>(nest.axes[axis].extent.hint(), 1));
    const double steps = std::ceil(extent / plan.lanes);
    const double trips = kind == Loop::Kind::scalar || kind == Loop::Kind::batches
                             ? extent
                             : (kind == Loop::Kind::within_block ? extent / steps : steps);
    if (trips > 1) total += runs.back() * (loop_entry_cost + trips * iteration_cost);
    runs.push_back(runs.back() * trips);
    outside_totals += carries_total(nest.axes[axis]) ? 0 : 1;
  }
  for (Ref ref = length(nest.axes); ref < length(nest.code); ++ref) {
    const Instr& instr = nest.code[ref];
    const bool in_lanes = plan.vector_axis >= 0 && (varies[ref][plan.vector_axis] || instr.is_store());
    double each = in_lanes ? cost(instr) : std::min(cost(instr), instr.kind == Instr::Kind::apply ? cost(instr) : 1);
    if (in_lanes && instr.touches_memory()) each = access_cost(nest, ref, plan, varies, machine);
    if (in_lanes && instr.kind == Instr::Kind::digit)
      each *= is_known_digit(nest, ref, plan.vector_axis) ? 0 : plan.lanes / 2.0;
    if (in_lanes && instr.write == Write::scan && nest.axes[plan.vector_axis].role == Role::scanned)
      each += prefix_cost;
    if (instr.reduces()) {
      const bool across_lanes = in_lanes && nest.axes[plan.vector_axis].role == Role::reduced;
      total +=
          runs[outside_totals] * (across_lanes ? (plan.batch > 1 ? batched_horizontal_cost : horizontal_cost) : each);
      each = in_lanes ? 1 : 3;  // a scalar total waits for each addition
    }
    total += each * (instr.is_store() ? runs.back() : runs[plan.depth_of(varies[ref])]);
  }
  return total;
}

}  // namespace axfuse::cpu
