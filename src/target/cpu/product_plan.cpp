#include "target/cpu/product_plan.h"

#include "ir/support.h"

namespace axfuse::cpu {
namespace {

/// Each row of a block may need a general register for its address.
constexpr int most_rows = 8;
/// Panels that together take no more than this stay in the first-level cache while the rows pass by.
constexpr double resident_panel_bytes = 20 * 1024;
/// Blocks that run on from one line of an image into the next divide to find their rows, which this depth repays.
constexpr double depth_for_division = 64;

class ProductPlanner {
 public:
  ProductPlanner(const Nest& nest, const Machine& machine)
      : nest_(nest), machine_(machine), varies_(dependences(nest)), panel_(nest.factors()[1]) {}

  [[nodiscard]] std::optional<LoopPlan> plan() const {
    const std::vector<int> kept = axes_where([&](int axis) { return nest_.axes[axis].role == Role::parallel; });
    const auto vector = std::find_if(kept.rbegin(), kept.rend(), [&](int axis) { return is_contiguous(axis); });
    if (vector == kept.rend()) return std::nullopt;

    LoopPlan plan{{}, *vector, -1, machine_.vector_bytes / byte_size(nest_.code.back().dtype)};
    for (const Instr& instr : nest_.code) {
      const bool moves = instr.touches_memory() && instr.indices[0].coefficient(*vector) != 0;
      plan.patterns.push_back(moves ? Pattern::contiguous : Pattern::uniform);
    }
    choose_block(plan);

    const std::vector<int> columns = filtered(kept, [&](int axis) { return varies_[panel_][axis] && axis != *vector; });
    std::vector<int> rows = filtered(kept, [&](int axis) { return !varies_[panel_][axis]; });
    const auto add = [&](const std::vector<int>& axes, Loop::Kind kind) {
      for (const int axis : axes) plan.loops.push_back({axis, kind});
    };
    const auto add_rows = [&] {
      const auto first_blocked = rows.end() - (joins_rows(rows, plan.rows) ? length(rows) : std::min(length(rows), 1));
      add({rows.begin(), first_blocked}, Loop::Kind::scalar);
      add({first_blocked, rows.end()}, Loop::Kind::rows);
    };
    const auto is_batch = [&](int axis) { return varies_[nest_.factors()[0]][axis]; };
    add(filtered(columns, is_batch), Loop::Kind::scalar);
    AxisSet in_one_batch = varies_[panel_];
    for (const int axis : filtered(columns, is_batch)) in_one_batch.reset(axis);
    const bool rows_outside = hinted_volume(in_one_batch) * byte_size(nest_.code.back().dtype) <= resident_panel_bytes;
    if (rows_outside) add_rows();
    add(filtered(columns, std::not_fn(is_batch)), Loop::Kind::scalar);
    add({*vector}, Loop::Kind::vector);
    if (!rows_outside) add_rows();
    add(reduced_axes(), Loop::Kind::scalar);
    return plan;
  }

 private:
  template <typename Test>
  [[nodiscard]] std::vector<int> axes_where(Test test) const {
    return filtered(count_to(length(nest_.axes)), test);
  }

  [[nodiscard]] double hinted_volume(AxisSet axes) const { return static_cast<double>(volume(nest_, axes).hint()); }

  /// Whether the result and the panels are contiguous along an axis, and every access is that or uniform.
  [[nodiscard]] bool is_contiguous(int axis) const {
    return varies_[panel_][axis] && std::ranges::all_of(nest_.code, [&](const Instr& instr) {
             const auto is_regular = [&](const Index::Term& term) {
               return !varies_[term.ref][axis] || (term.ref == axis && term.coefficient == 1);
             };
             return !instr.touches_memory() || std::ranges::all_of(instr.indices[0].terms, is_regular);
           });
  }

  /// The totals, one row of the panel and one broadcast value share the registers.
  void choose_block(LoopPlan& plan) const {
    const Size& extent = nest_.axes[plan.vector_axis].extent;
    const int64_t vectors = ceil_div(extent, plan.lanes).hint();
    plan.vectors = static_cast<int>(std::min<int64_t>(vectors, machine_.vector_registers / 8));
    if (extent.is_static() && vectors % 3 == 0 && vectors % 2 != 0) plan.vectors = 3;
    plan.vectors = std::max(plan.vectors, 1);
    const int spare = machine_.has_fma ? 1 : 2;
    plan.rows = std::min((machine_.vector_registers - spare) / plan.vectors - 1, most_rows);
  }

  /// Whether blocks should count through all row axes together, since the innermost would leave them part empty.
  [[nodiscard]] bool joins_rows(const std::vector<int>& rows, int block) const {
    if (rows.size() < 2) return false;
    const Size& line = nest_.axes[rows.back()].extent;
    AxisSet reduced;
    for (const int axis : reduced_axes()) reduced.set(axis);
    return line.hint() < 5 * block && !exact_div(line, block) && hinted_volume(reduced) >= depth_for_division;
  }

  /// In the panel's order, so that it is read straight through.
  [[nodiscard]] std::vector<int> reduced_axes() const {
    std::vector<int> reduced = axes_where([&](int axis) { return nest_.axes[axis].role == Role::reduced; });
    if (const Instr* load = nest_.panel_load()) {
      std::ranges::stable_sort(reduced, std::greater(),
                               [&](int axis) { return load->indices[0].coefficient(axis).hint(); });
    }
    return reduced;
  }

  const Nest& nest_;
  const Machine& machine_;
  std::vector<AxisSet> varies_;
  Ref panel_;
};

}  // namespace

std::optional<LoopPlan> plan_product(const Nest& nest, const Machine& machine) {
  return nest.is_product() ? ProductPlanner(nest, machine).plan() : std::nullopt;
}

}  // namespace axfuse::cpu
