#include "target/cpu/loop_plan.h"

#include <bit>
#include <cmath>

#include "fuse/streaming.h"
#include "ir/launch.h"
#include "ir/support.h"
#include "target/cpu/columns.h"
#include "target/cpu/prefetch.h"
#include "target/cpu/product_plan.h"

namespace axfuse::cpu {
namespace {

constexpr double loop_entry_cost = 3;
constexpr double iteration_cost = 1;
constexpr double horizontal_cost = 10;  ///< of reducing a vector to one value
constexpr double batched_horizontal_cost = 5;
constexpr double prefix_cost = 40;  ///< of the running sums within a vector
constexpr int64_t table_registers = 4;
constexpr int smallest_batch = 4;
constexpr double transpose_cost = 6;  ///< for each vector
constexpr int long_chain = 36;

class Planner {
 public:
  Planner(const Nest& nest, const Machine& machine) : nest_(nest), machine_(machine), varies_(dependences(nest)) {}

  [[nodiscard]] LoopPlan best() const {
    LoopPlan best = plan(-1, -1);
    double best_cost = cost_of(best);
    // Later axes are closer in memory, so they win ties.
    for (int vector = length(nest_.axes) - 1; vector >= 0; --vector) {
      for (int blocked = -1; blocked < length(nest_.axes); ++blocked) {
        if (!is_legal(vector, blocked)) continue;
        LoopPlan candidate = plan(vector, blocked);
        if (blocked >= 0 && !contains(candidate.patterns, Pattern::transposed)) continue;
        if (const double cost = cost_of(candidate); cost < best_cost) {
          best = std::move(candidate);
          best_cost = cost;
        }
      }
    }
    if (best.vector_axis >= 0) choose_lanes(best);
    best.batch = std::min(best.batch, best.lanes);
    best.in_pairs = best.lanes > machine_.lanes() && order_of_lanes_is_free(best);
    return best;
  }

 private:
  [[nodiscard]] Role role(int axis) const { return nest_.axes[axis].role; }

  [[nodiscard]] bool is_last_of_its_role(int axis) const {
    return std::none_of(nest_.axes.begin() + axis + 1, nest_.axes.end(),
                        [&](const Axis& a) { return a.role == role(axis); });
  }

  /// A running sum may add its terms in any order if they are integers, or float64 has many digits to spare.
  [[nodiscard]] bool order_is_free(const Instr& instr) const {
    if (instr.write != Write::scan) return true;
    const Instr& term = nest_.code[instr.operands[0]];
    const bool is_widened = term.dtype == DType::float64 && term.kind == Instr::Kind::apply && term.op == Op::cast &&
                            nest_.code[term.operands[0]].dtype == DType::float32;
    return instr.op == Op::add && (is_widened || !is_float(term.dtype));
  }

  [[nodiscard]] bool is_legal(int vector, int blocked) const {
    const bool keeps_order = role(vector) == Role::scanned || role(vector) == Role::scattered;
    if (keeps_order && !is_last_of_its_role(vector)) return false;
    if (role(vector) == Role::scanned)
      return blocked < 0 && std::ranges::all_of(nest_.code, [&](const Instr& instr) { return order_is_free(instr); });
    if (const auto limit = std::ranges::find(nest_.code, Instr::Kind::limit, &Instr::kind); limit != nest_.code.end()) {
      return blocked < 0 && role(vector) == Role::parallel && !varies_[limit->operands[0]][vector];
    }
    if (blocked < 0) return true;
    if (blocked == vector || role(vector) != Role::parallel || nest_.has(Role::scattered)) return false;
    if (std::ranges::none_of(nest_.axes, carries_total)) return true;
    return carries_total(nest_.axes[blocked]) && is_last_of_its_role(blocked);
  }

  [[nodiscard]] Pattern pattern_of(Ref ref, int vector, int blocked) const {
    const Instr& instr = nest_.code[ref];
    if (!instr.touches_memory() || instr.kind == Instr::Kind::prefetch || vector < 0) return Pattern::uniform;
    const Index& index = instr.indices[0];
    const auto indexed_along = [&](int axis) {
      return std::ranges::any_of(index.terms,
                                 [&](const Index::Term& t) { return t.ref != axis && varies_[t.ref][axis]; });
    };
    if (indexed_along(vector)) return Pattern::indexed;
    const Size stride = index.coefficient(vector);
    if (stride == 0) return Pattern::uniform;
    if (stride == 1) return Pattern::contiguous;
    if (blocked >= 0 && index.coefficient(blocked) == 1 && !indexed_along(blocked) && instr.write != Write::combine &&
        !instr.reduces()) {
      return Pattern::transposed;
    }
    return stride == -1 ? Pattern::reversed : Pattern::strided;
  }

  /// Totals stay in registers, so their loops go inside the others. The vector loop is the innermost of its kind.
  [[nodiscard]] LoopPlan plan(int vector, int blocked) const {
    std::vector<int> order = count_to(length(nest_.axes));
    std::ranges::stable_sort(order, {}, [&](int axis) {
      return std::pair(carries_total(nest_.axes[axis]), axis == vector || (axis == blocked && blocked > vector));
    });
    LoopPlan result{{}, vector, blocked, vector < 0 ? 1 : machine_.lanes()};
    for (const int axis : order) {
      result.loops.push_back(
          {axis, axis == vector ? Loop::Kind::vector : (axis == blocked ? Loop::Kind::blocks : Loop::Kind::scalar)});
    }
    if (blocked >= 0) result.loops.push_back({blocked, Loop::Kind::within_block});
    result.patterns =
        transformed(count_to(length(nest_.code)), [&](Ref ref) { return pattern_of(ref, vector, blocked); });
    result.columns = find_columns(nest_, result);
    if (vector >= 0 && role(vector) == Role::reduced) batch_totals(result);
    return result;
  }

  /// Combining the lanes of one row's total takes longer than a short row does. Many rows can share those steps.
  void batch_totals(LoopPlan& plan) const {
    const auto inner =
        std::ranges::find_if(plan.loops, [&](const Loop& loop) { return carries_total(nest_.axes[loop.axis]); });
    if (inner == plan.loops.begin()) return;
    Loop& around = *std::prev(inner);
    const auto lies_in_a_row = [&](Ref ref) {
      const Instr& instr = nest_.code[ref];
      return !instr.reduces() ||
             (pattern_of(ref, around.axis, -1) == Pattern::contiguous && byte_size(instr.dtype) >= 2);
    };
    const int64_t rows = std::min<int64_t>(nest_.axes[around.axis].extent.hint(), plan.lanes);
    if (rows < smallest_batch || role(around.axis) != Role::parallel ||
        !std::ranges::all_of(count_to(length(nest_.code)), lies_in_a_row))
      return;
    around.kind = Loop::Kind::batches;
    plan.batch = static_cast<int>(std::bit_floor<uint64_t>(rows));
  }

  /// Whether a digit is a constant vector, once a short vector loop is unrolled.
  [[nodiscard]] bool is_known(Ref ref, int vector) const {
    const Instr& instr = nest_.code[ref];
    const auto is_constant = [](const Index& index) {
      return index.offset.is_static() && std::ranges::all_of(index.terms, &Size::is_static, &Index::Term::coefficient);
    };
    return instr.kind == Instr::Kind::digit && varies_[ref] == AxisSet().set(vector) &&
           instr.inputs() == std::vector{vector} && provably_le(nest_.axes[vector].extent, longest_unrolled_loop) &&
           nest_.axes[vector].extent.is_static() && std::ranges::all_of(instr.indices, is_constant);
  }

  [[nodiscard]] bool is_shuffled(const Instr& instr, int vector) const {
    if (instr.kind != Instr::Kind::load) return false;
    int64_t span = 1;
    for (const auto& [ref, coefficient] : instr.indices[0].terms) {
      if (!varies_[ref][vector]) continue;
      if (!coefficient.is_static() || (ref != vector && !is_known(ref, vector))) return false;
      span += std::abs(coefficient.constant()) * (nest_.extent_of(ref).hint() - 1);
    }
    return span <= shuffled_span_limit;
  }

  [[nodiscard]] double access_cost(const Instr& instr, Pattern pattern, const LoopPlan& plan) const {
    const double lanes = std::min<double>(plan.lanes, static_cast<double>(nest_.axes[plan.vector_axis].extent.hint()));
    const double lane_cost = instr.write == Write::combine ? 4 : 1.5;
    const Size stride = instr.indices[0].coefficient(plan.vector_axis);
    switch (pattern) {
      case Pattern::uniform:
        return instr.is_store() && !instr.reduces() ? lanes * lane_cost : 1;
      case Pattern::contiguous:
        return 1;
      case Pattern::reversed:
        return 2;
      case Pattern::transposed:
        return transpose_cost + (walks_across_rows(nest_, plan, &instr - nest_.code.data()) ? 2 : 0);
      case Pattern::strided:
        for (const auto& [accesses, width] : plan.columns) {
          if (!contains(accesses, &instr - nest_.code.data())) continue;
          return stride == width && width <= shuffled_stride_limit
                     ? width
                     : std::max(transpose_cost, 2 * lanes / length(accesses));
        }
        if (loads_by_shuffle(instr, stride)) {
          return 2 * static_cast<double>(stride.constant());
        }
        // Elements in different cache lines also cost memory traffic.
        return lanes * (lane_cost + (std::abs(stride.hint()) >= 16 ? 1 : 0));
      default:
        if (table_in_registers(nest_, static_cast<Ref>(&instr - nest_.code.data()), varies_, plan.vector_axis,
                               machine_) > 0)
          return 2 * table_registers;
        return is_shuffled(instr, plan.vector_axis) ? 3 : lanes * (lane_cost + 1);
    }
  }

  [[nodiscard]] double cost_of(const LoopPlan& plan) const {
    std::vector<double> runs = {1};  // by depth
    double total = 0;
    int outside_totals = 0;
    for (const auto& [axis, kind] : plan.loops) {
      const auto extent = static_cast<double>(std::max<int64_t>(nest_.axes[axis].extent.hint(), 1));
      const double steps = std::ceil(extent / plan.lanes);
      const double trips = kind == Loop::Kind::scalar || kind == Loop::Kind::batches
                               ? extent
                               : (kind == Loop::Kind::within_block ? extent / steps : steps);
      if (trips > 1) total += runs.back() * (loop_entry_cost + trips * iteration_cost);
      runs.push_back(runs.back() * trips);
      outside_totals += carries_total(nest_.axes[axis]) ? 0 : 1;
    }
    for (Ref ref = length(nest_.axes); ref < length(nest_.code); ++ref) {
      const Instr& instr = nest_.code[ref];
      const bool in_lanes = plan.vector_axis >= 0 && (varies_[ref][plan.vector_axis] || instr.is_store());
      double each = in_lanes ? cost(instr) : std::min(cost(instr), instr.kind == Instr::Kind::apply ? cost(instr) : 1);
      if (in_lanes && instr.touches_memory()) each = access_cost(instr, plan.patterns[ref], plan);
      if (in_lanes && instr.kind == Instr::Kind::digit) each *= is_known(ref, plan.vector_axis) ? 0 : plan.lanes / 2.0;
      if (in_lanes && instr.write == Write::scan && role(plan.vector_axis) == Role::scanned) each += prefix_cost;
      if (instr.reduces()) {
        const bool across_lanes = in_lanes && role(plan.vector_axis) == Role::reduced;
        total +=
            runs[outside_totals] * (across_lanes ? (plan.batch > 1 ? batched_horizontal_cost : horizontal_cost) : each);
        each = in_lanes ? 1 : 3;  // a scalar total waits for each addition
      }
      total += each * (instr.is_store() ? runs.back() : runs[plan.depth_of(varies_[ref])]);
    }
    return total;
  }

  /// Whether all vectors come from and go to bfloat16 in memory, through casts, or else end in one total.
  [[nodiscard]] bool order_of_lanes_is_free(const LoopPlan& plan) const {
    const auto is_brain_float = [&](Ref ref) { return nest_.code[ref].dtype == DType::bfloat16; };
    return std::ranges::all_of(count_to(length(nest_.code)), [&](Ref ref) {
      const Instr& instr = nest_.code[ref];
      if (ref == plan.vector_axis || !varies_[ref][plan.vector_axis] || instr.kind == Instr::Kind::prefetch)
        return true;
      if (instr.reduces()) return role(plan.vector_axis) == Role::reduced && !is_brain_float(instr.operands[0]);
      if (instr.kind == Instr::Kind::load || instr.assigns())
        return is_brain_float(ref) && plan.patterns[ref] == Pattern::contiguous;
      if (instr.kind != Instr::Kind::apply) return false;
      return instr.op == Op::cast || instr.op == Op::narrow ||
             (!is_brain_float(ref) && std::ranges::none_of(instr.operands, is_brain_float));
    });
  }

  /// Whether most instructions each wait for the one before, for too long for the processor to look past them.
  [[nodiscard]] bool is_one_long_chain() const {
    std::vector<int> depths;
    for (const Instr& instr : nest_.code) {
      int depth = 0;
      for (const Ref operand : instr.operands) depth = std::max(depth, depths[operand] + (cost(instr) > 0 ? 1 : 0));
      depths.push_back(depth);
    }
    const auto steps = std::ranges::count_if(nest_.code, [](const Instr& instr) { return cost(instr) > 0; });
    return std::ranges::max(depths) >= std::max<int64_t>(long_chain, steps / 2);
  }

  void choose_lanes(LoopPlan& plan) const {
    const auto is_regular = [&](Ref ref) {
      const Instr& instr = nest_.code[ref];
      const Pattern pattern = plan.patterns[ref];
      return pattern == Pattern::contiguous || (pattern == Pattern::uniform && (!instr.is_store() || instr.reduces()));
    };
    const bool regular = std::ranges::all_of(count_to(length(nest_.code)), is_regular);
    const Size& extent = nest_.axes[plan.vector_axis].extent;
    plan.tail_lanes = regular ? plan.lanes : 1;
    if (plan.blocked_axis >= 0) return;
    if (regular) {
      // Independent vectors overlap the latency of a total or of a long formula, as far as registers allow.
      int widest = 4;
      for (const Instr& instr : nest_.code) {
        if ((instr.kind == Instr::Kind::apply && varies_[&instr - nest_.code.data()][plan.vector_axis]) ||
            instr.reduces())
          widest = std::max(widest, byte_size(instr.dtype));
      }
      const auto totals = std::ranges::count_if(nest_.code, &Instr::reduces);
      const auto steps = std::ranges::count(nest_.code, Op::fma, &Instr::op);
      const bool waits =
          (totals > 0 && totals <= 3 && nest_.cost() <= 64) || (totals <= 1 && steps >= 6 && nest_.cost() <= 256);
      // A row of totals that spans the whole axis reads each index and each source row once.
      const bool row_of_totals = totals == 1 && role(plan.vector_axis) == Role::parallel && nest_.cost() <= 32;
      const bool waits_long = waits && machine_.vector_registers >= 32 && is_one_long_chain();
      const int vectors = row_of_totals || waits_long ? 8 : (waits ? 4 : 2);
      plan.lanes *= std::max(1, vectors * 4 / widest);
    }
    const auto needs_unrolling = [&](Ref ref) {
      return plan.patterns[ref] == Pattern::indexed && is_shuffled(nest_.code[ref], plan.vector_axis);
    };
    if (std::ranges::any_of(count_to(length(nest_.code)), needs_unrolling))
      plan.lanes = std::max(plan.lanes, static_cast<int>(std::bit_floor<uint64_t>(extent.constant())));
    while (plan.lanes > machine_.lanes() && plan.lanes > extent.hint()) plan.lanes /= 2;
    if (extent.is_static())
      plan.lanes =
          std::min(plan.lanes, static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(extent.constant(), 1024))));
  }

  const Nest& nest_;
  const Machine& machine_;
  std::vector<AxisSet> varies_;
};

}  // namespace

int LoopPlan::depth_of(AxisSet axes) const {
  int depth = length(loops);
  while (depth > 0 && !axes[loops[depth - 1].axis]) --depth;
  return depth;
}

bool LoopPlan::streams(const Nest& nest, Ref ref) const {
  const Instr& instr = nest.code[ref];
  const int bytes = lanes * byte_size(instr.dtype);
  if (instr.write != Write::stream) return false;
  if (blocked_axis >= 0 && bytes >= cache_line && patterns[ref] == Pattern::transposed)
    return rows_start_lines(nest, instr);
  return patterns[ref] == Pattern::contiguous && bytes >= (loops.back().kind == Loop::Kind::vector ? 16 : cache_line);
}

Ref LoopPlan::aligning_store(const Nest& nest) const {
  if (tail_lanes == 1 || loops.back().kind != Loop::Kind::vector) return -1;
  const Ref store = store_to_align(nest, vector_axis);
  return store >= 0 && streams(nest, store) ? store : -1;
}

std::string LoopPlan::text() const {
  std::string result = fmt::format("lanes {}/{}{}, batch {}, block {}x{}:", lanes, tail_lanes,
                                   in_pairs ? " in pairs" : "", batch, rows, vectors);
  for (const auto& [axis, kind] : loops) result += fmt::format(" {}{}", "svbwtr"[static_cast<int>(kind)], axis);
  return result;
}

int table_in_registers(const Nest& nest, Ref load, const std::vector<AxisSet>& varies, int vector_axis,
                       const Machine& machine) {
  const Instr& instr = nest.code[load];
  if (instr.kind != Instr::Kind::load || byte_size(instr.dtype) != 4 || machine.vector_bytes < 32) return 0;
  const auto terms =
      filtered(instr.indices[0].terms, [&](const Index::Term& term) { return varies[term.ref][vector_axis]; });
  if (terms.size() != 1 || terms[0].coefficient != 1 || nest.code[terms[0].ref].kind != Instr::Kind::bound) return 0;
  const Size& entries = nest.extent_of(terms[0].ref);
  return entries.is_static() && entries.constant() <= table_registers * machine.lanes()
             ? static_cast<int>(entries.constant())
             : 0;
}

LoopPlan plan_loops(const Nest& nest, const Machine& machine) {
  std::optional<LoopPlan> product = plan_product(nest, machine);
  return product ? std::move(*product) : Planner(nest, machine).best();
}

}  // namespace axfuse::cpu
