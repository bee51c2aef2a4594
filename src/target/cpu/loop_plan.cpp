#include "target/cpu/loop_plan.h"

#include <bit>

#include "fuse/streaming.h"
#include "ir/launch.h"
#include "ir/support.h"
#include "target/cpu/columns.h"
#include "target/cpu/indexed_loads.h"
#include "target/cpu/plan_cost.h"
#include "target/cpu/product_plan.h"

namespace axfuse::cpu {
namespace {

constexpr int smallest_batch = 4;
constexpr int fewest_lanes = 4;
constexpr int long_chain = 36;
/// Without mask registers, LLVM carries longer vectors of bools around a loop lane by lane.
constexpr int most_bools = 32;

class Planner {
 public:
  Planner(const Nest& nest, const Machine& machine) : nest_(nest), machine_(machine), varies_(dependences(nest)) {}

  [[nodiscard]] LoopPlan best() const {
    LoopPlan best = plan(-1, -1);
    double best_cost = cost_of(nest_, best, varies_, machine_);
    // Later axes are closer in memory, so they win ties.
    for (int vector = length(nest_.axes) - 1; vector >= 0; --vector) {
      for (int blocked = -1; blocked < length(nest_.axes); ++blocked) {
        if (!is_legal(vector, blocked)) continue;
        LoopPlan candidate = plan(vector, blocked);
        if (blocked >= 0 && !contains(candidate.patterns, Pattern::transposed)) continue;
        if (const double cost = cost_of(nest_, candidate, varies_, machine_); cost < best_cost) {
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
    // What fills no whole vector would then run lane by lane.
    while (!regular && !extent.is_static() && plan.lanes > fewest_lanes && plan.lanes > extent.hint()) plan.lanes /= 2;
    if (plan.blocked_axis >= 0) return;
    const auto totals = std::ranges::count_if(nest_.code, &Instr::reduces);
    // A row of totals that spans the whole axis reads each index and each source row once.
    const bool row_of_totals = regular && totals == 1 && role(plan.vector_axis) == Role::parallel && nest_.cost() <= 32;
    if (regular) {
      // Independent vectors overlap the latency of a total or of a long formula, as far as registers allow.
      int widest = 4;
      for (const Instr& instr : nest_.code) {
        if ((instr.kind == Instr::Kind::apply && varies_[&instr - nest_.code.data()][plan.vector_axis]) ||
            instr.reduces())
          widest = std::max(widest, byte_size(instr.dtype));
      }
      const auto steps = std::ranges::count(nest_.code, Op::fma, &Instr::op);
      const bool waits =
          (totals > 0 && totals <= 3 && nest_.cost() <= 64) || (totals <= 1 && steps >= 6 && nest_.cost() <= 256);
      const bool waits_long = waits && machine_.vector_registers >= 32 && is_one_long_chain();
      const int vectors = row_of_totals || waits_long ? 8 : (waits ? 4 : 2);
      plan.lanes *= std::max(1, vectors * 4 / widest);
      if (machine_.vector_bytes < 64 && contains(transformed(nest_.code, std::mem_fn(&Instr::dtype)), DType::boolean))
        plan.lanes = std::min(plan.lanes, most_bools);
    }
    const auto needs_unrolling = [&](Ref ref) {
      return plan.patterns[ref] == Pattern::indexed && is_known_shuffle(nest_, ref, varies_, plan.vector_axis);
    };
    if (std::ranges::any_of(count_to(length(nest_.code)), needs_unrolling))
      plan.lanes = std::max(plan.lanes, static_cast<int>(std::bit_floor<uint64_t>(extent.constant())));
    // A row of totals may leave some of its registers unused, which spares a second pass over the indices.
    const int64_t filled = row_of_totals && extent.is_static() ? 2 * extent.constant() - 1 : extent.hint();
    while (plan.lanes > machine_.lanes() && plan.lanes > filled) plan.lanes /= 2;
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

LoopPlan plan_loops(const Nest& nest, const Machine& machine) {
  std::optional<LoopPlan> product = plan_product(nest, machine);
  return product ? std::move(*product) : Planner(nest, machine).best();
}

}  // namespace axfuse::cpu
