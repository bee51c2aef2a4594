#include "target/cuda/mapping.h"

#include <bit>

#include "fuse/digits.h"
#include "ir/support.h"

namespace axfuse::cuda {
namespace {

constexpr int usual_block = 128;
constexpr int chunk_block = 256;
constexpr int largest_block = 1024;
/// Enough to hide the latency of memory on the largest devices.
constexpr double wanted_threads = 256 * 1024;
/// With fewer threads than this the device waits for single instructions, and lanes would only add to them.
constexpr double few_threads = 16 * 1024;
/// Threads whose packs fill a cache line.
constexpr int line_threads = 8;
/// Elements that a thread of an elementwise kernel has in flight.
constexpr int thread_elements = 4;
/// Packs that a thread keeps in registers while its team reduces a row.
constexpr int row_steps = 4;
/// Instructions and loads in one thread's batch, beyond which more steps would only cost registers and compile time.
constexpr double batch_cost = 1024;
constexpr double batch_loads = 40;

int power_of_two_above(double value) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp(std::ceil(value), 1.0, 0x1p30))));
}

/// A load or store of memory outside the part.
struct Traffic {
  int nest;
  const Instr* access;
  double bytes;
  Index offset;  ///< away from any borders

  [[nodiscard]] int64_t stride(int axis) const { return std::abs(offset.coefficient(axis).hint()); }
};

class Mapper {
 public:
  Mapper(const Part& part, Features features, int block) : part_(part), features_(features), block_(block) {
    for (int k = 0; k < length(part.nests); ++k) {
      const Nest& nest = part.nests[k];
      const std::vector<AxisSet>& varies = varies_.emplace_back(dependences(nest));
      for (const Instr& instr : nest.code) {
        if (!instr.touches_memory() || part.scratch.contains(instr.buffer)) continue;
        // An int64 is mostly an index, which should not decide how the data move.
        const double size = instr.dtype == DType::int64 ? 2 : byte_size(instr.dtype) * (instr.is_store() ? 1.5 : 1);
        traffic_.push_back({k, &instr, size * estimated_volume(nest, moving_axes(instr, varies)),
                            away_from_borders(nest, instr.indices[0])});
      }
    }
    std::ranges::stable_sort(traffic_, std::greater(), &Traffic::bytes);
  }

  Mapping map() && {
    mapping_.rows = space_of(0, [&](int k) { return k < part_.row_axes; });
    const auto only_rows = [&](const Nest& nest) { return length(nest.axes) == part_.row_axes; };
    const bool flat = std::ranges::all_of(part_.nests, only_rows);
    mapping_.columns = !flat && part_.lead != Part::Lead::owners && rows_run_along_memory();
    if ((flat || mapping_.columns) && !mapping_.rows.loops.empty()) widen(mapping_.rows.loops.back(), std::nullopt);
    for (int k = 0; k < length(part_.nests); ++k) mapping_.nests.push_back(map_nest(k));
    if (flat) {
      if (!tile_transposed_rows()) reuse_across_rows();
      const int for_parallelism =
          static_cast<int>(std::min(2 * estimate(mapping_.rows.count()) / wanted_threads, 64.0));
      mapping_.rows.steps = std::clamp(std::min(thread_elements / mapping_.rows.lanes(), for_parallelism), 1,
                                       affordable_steps(0, mapping_.rows.lanes()));
    } else {
      mapping_.team = part_.lead == Part::Lead::owners ? warp : choose_team();
    }
    mapping_.block = block_ != 0 ? block_ : std::max(usual_block, mapping_.team * fewest_teams());
    for (int k = 0; k < length(part_.nests); ++k) share_out(k);
    mapping_.rows.threads = mapping_.teams();
    return std::move(mapping_);
  }

 private:
  template <typename Keep>
  [[nodiscard]] Space space_of(int nest, Keep keep) const {
    const std::vector<Axis>& axes = part_.nests[nest].axes;
    return {transformed(filtered(count_to(length(axes)), keep), [&](int k) { return Loop{k, axes[k].extent}; })};
  }

  [[nodiscard]] bool is_heavy(const Traffic& traffic) const { return traffic.bytes * 8 >= traffic_.front().bytes; }

  /// The axis from `first` on with the shortest stride in the heaviest access that has a short one.
  [[nodiscard]] std::optional<int> fastest_axis(std::optional<int> nest, int first) const {
    for (const Traffic& traffic : traffic_) {
      if (nest.value_or(traffic.nest) != traffic.nest) continue;
      const auto moving = filtered(count_to(length(part_.nests[traffic.nest].axes)), [&](int k) {
        return k >= first && traffic.stride(k) != 0 && traffic.stride(k) <= line_threads;
      });
      if (!moving.empty()) return std::ranges::min(moving, {}, [&](int k) { return traffic.stride(k); });
    }
    return std::nullopt;
  }

  [[nodiscard]] bool rows_run_along_memory() const {
    return fastest_axis(std::nullopt, part_.lead == Part::Lead::rows ? 0 : 1).value_or(part_.row_axes) < part_.row_axes;
  }

  /// Gives a loop as many lanes as move in whole packs. A store of single lanes would write each sector many times.
  void widen(Loop& loop, std::optional<int> nest) const {
    if (!features_.aligned || traffic_.empty() || sets_a_limit(loop.axis)) return;
    const auto along = filtered(traffic_, [&](const Traffic& t) {
      return nest.value_or(t.nest) == t.nest && is_heavy(t) && t.stride(loop.axis) == 1;
    });
    const auto packs = [&](const Traffic& t) {
      return pack_width(varies_[t.nest], *t.access, t.access->indices[0], loop, features_) ==
             std::min(loop.lanes, pack_bytes / byte_size(t.access->dtype));
    };
    // Nests with the same lanes pass values in registers, so one that only touches scratch follows the others.
    if (along.empty() && (!nest || part_.nests.size() == 1)) return;
    for (loop.lanes = std::min(pack_bytes / byte_size(traffic_.front().access->dtype), 8); loop.lanes > 1;
         loop.lanes /= 2) {
      const bool stores_pack =
          std::ranges::all_of(along, [&](const Traffic& t) { return !t.access->is_store() || packs(t); });
      const bool fills_device = nest || part_.nests[0].work() >= few_threads * loop.lanes;
      // A load of single lanes passes each cache line once for every lane.
      const bool enough_pack = 3 * std::ranges::count_if(along, packs) >= length(along);
      if (fills_device && loop.extent.hint() % loop.lanes == 0 && stores_pack && enough_pack) return;
    }
  }

  /// A thread's lanes share one loop, so they must agree on its length.
  [[nodiscard]] bool sets_a_limit(int axis) const {
    return std::ranges::any_of(count_to(length(part_.nests)), [&](int k) {
      const std::vector<Instr>& code = part_.nests[k].code;
      const auto limit = std::ranges::find(code, Instr::Kind::limit, &Instr::kind);
      return limit != code.end() && varies_[k][limit - code.begin()][axis];
    });
  }

  /// Where a heavy access runs along another axis than the last, threads take square tiles, and transpose them in
  /// registers. Every sector that a warp touches is then used whole.
  bool tile_transposed_rows() {
    std::vector<Loop>& loops = mapping_.rows.loops;
    for (const Traffic& traffic : traffic_) {
      const auto along = std::ranges::find_if(loops, [&](const Loop& loop) { return traffic.stride(loop.axis) == 1; });
      if (!is_heavy(traffic) || along == loops.end() || along->axis == loops.back().axis ||
          traffic.stride(loops.back().axis) < line_threads)
        continue;
      widen(*along, std::nullopt);
      along->lanes = std::min(along->lanes, warp / loops.back().lanes);
      const auto threads = [](const Loop& loop, int wanted) {
        return std::min(wanted, power_of_two_above(estimate(loop.extent) / loop.lanes));
      };
      loops.back().threads = threads(loops.back(), line_threads);
      along->threads = threads(*along, std::max(warp / along->lanes, line_threads));
      return true;
    }
    return false;
  }

  /// In a pairwise table, lanes along the second-last axis share all that only depends on the last.
  void reuse_across_rows() {
    std::vector<Loop>& loops = mapping_.rows.loops;
    if (loops.size() < 2 || !features_.aligned) return;
    const int last = loops.back().axis;
    Loop& before = loops[loops.size() - 2];
    const Nest& nest = part_.nests[0];
    double reused = 0;
    for (Ref ref = 0; ref < length(nest.code); ++ref) {
      if (!varies_[0][ref][last] || varies_[0][ref][before.axis]) continue;
      const Instr& instr = nest.code[ref];
      const bool strided = instr.kind == Instr::Kind::load && instr.indices[0].coefficient(last) != 1;
      reused += cost(instr) * (strided ? line_threads : 1);
    }
    if (reused * 2 < nest.cost()) return;
    for (before.lanes = thread_elements; before.lanes > 1; before.lanes /= 2) {
      if (before.extent.hint() % before.lanes == 0 && estimate(mapping_.rows.count()) >= wanted_threads / 2) return;
    }
  }

  [[nodiscard]] NestMapping map_nest(int nest) const {
    const std::vector<Axis>& axes = part_.nests[nest].axes;
    NestMapping own{space_of(nest, [&](int k) { return k >= part_.row_axes && axes[k].role == Role::parallel; }),
                    space_of(nest, [&](int k) { return axes[k].role != Role::parallel; })};
    const std::optional<int> fastest = fastest_axis(nest, part_.row_axes);
    const bool along_memory = !fastest || axes[*fastest].role != Role::parallel;
    own.shares_inner =
        !own.inner.loops.empty() && part_.lead != Part::Lead::owners &&
        (estimate(own.outer.count()) < warp || (along_memory && 2 * estimate(own.inner.count()) >= warp));
    Space& shared = own.shares_inner ? own.inner : own.outer;
    if (!mapping_.columns && !shared.loops.empty() && axes[shared.loops.back().axis].role != Role::ragged)
      widen(shared.loops.back(), nest);
    return own;
  }

  [[nodiscard]] int fewest_teams() const {
    return mapping_.columns ? std::min(line_threads, power_of_two_above(estimate(mapping_.rows.count()))) : 1;
  }

  [[nodiscard]] int choose_team() const {
    const double rows = estimate(mapping_.rows.count());
    int largest =
        (block_ != 0 ? block_ : (part_.lead == Part::Lead::chunks ? chunk_block : largest_block)) / fewest_teams();
    double longest = 1;
    for (int k = 0; k < length(part_.nests); ++k) {
      const auto& [outer, inner, shares_inner] = mapping_.nests[k];
      const double around = shares_inner && mapping_.columns ? 1 : estimate(outer.count());
      longest = std::max(longest, around * (shares_inner ? estimate(inner.count()) / chunks() : 1));
      if (shares_inner && part_.nests[k].has(Role::scanned)) largest = std::min(largest, mapping_.columns ? 1 : warp);
    }

    int team = mapping_.columns ? 1
                                : std::max(power_of_two_above(longest / row_steps),
                                           std::min(power_of_two_above(longest + 1) / 2, line_threads));
    while (rows * team < wanted_threads && team * (mapping_.columns ? row_steps : 1) < longest) team *= 2;
    return std::min(team, largest);
  }

  [[nodiscard]] int affordable_steps(int nest, int lanes) const {
    const Nest& own = part_.nests[nest];
    const auto loads = static_cast<double>(std::ranges::count(own.code, Instr::Kind::load, &Instr::kind));
    const double points = std::min(batch_cost / std::max(own.cost(), 1.0), batch_loads / std::max(loads, 1.0));
    return static_cast<int>(std::clamp<double>(points / lanes, 1, row_steps));
  }

  [[nodiscard]] double chunks() const {
    return part_.lead == Part::Lead::chunks ? static_cast<double>(mapping_.rows.loops[0].extent.hint()) : 1;
  }

  void share_out(int nest) {
    auto& [outer, inner, shares_inner] = mapping_.nests[nest];
    const bool splits_team = !outer.loops.empty() && !mapping_.columns && !part_.nests[nest].has(Role::ragged);
    if (shares_inner)
      inner.threads =
          splits_team ? std::min(mapping_.team, power_of_two_above(estimate(inner.count()))) : mapping_.team;
    outer.threads = mapping_.team / inner.threads;
    if (part_.lead == Part::Lead::owners) return;
    Space& innermost = inner.loops.empty() ? outer : inner;
    const Size per_thread = ceil_div(innermost.count(), innermost.threads);
    if (per_thread.is_static() && per_thread.constant() <= row_steps && !part_.nests[nest].has(Role::ragged)) {
      innermost.steps = static_cast<int>(std::max<int64_t>(per_thread.constant(), 1));
      return;
    }
    // Two of the largest blocks share a multiprocessor only if each thread has few registers.
    const int most = mapping_.block == largest_block ? row_steps / 2 : row_steps;
    const int lanes = mapping_.rows.lanes() * outer.lanes() * inner.lanes();
    const double in_chunk = std::ceil(estimate(per_thread) / (inner.loops.empty() ? 1 : chunks()));
    innermost.steps = static_cast<int>(std::clamp<double>(in_chunk, 1, std::min(most, affordable_steps(nest, lanes))));
  }

  const Part& part_;
  Features features_;
  int block_;
  std::vector<std::vector<AxisSet>> varies_;
  std::vector<Traffic> traffic_;  ///< the heaviest first
  Mapping mapping_;
};

}  // namespace

Size Space::count() const {
  return product(transformed(loops, [](const Loop& loop) { return loop.tiles() * loop.threads; }));
}

int Space::lanes() const {
  int total = 1;
  for (const Loop& loop : loops) total *= loop.lanes;
  return total;
}

Mapping map_to_threads(const Part& part, Features features, int block) { return Mapper(part, features, block).map(); }

int pack_width(const std::vector<AxisSet>& varies, const Instr& access, const Index& offset, const Loop& loop,
               Features features) {
  const bool adds_floats = access.op == Op::add && access.dtype == DType::float32 && features.adds_packs;
  if (offset.coefficient(loop.axis) != 1 || (access.is_store() && access.write == Write::combine && !adds_floats))
    return 1;
  int64_t width =
      std::gcd<int64_t, int64_t>(std::min(loop.lanes, pack_bytes / byte_size(access.dtype)), offset.offset.hint());
  for (const auto& [ref, coefficient] : offset.terms) {
    if (ref != loop.axis) width = varies[ref][loop.axis] ? 1 : std::gcd(width, coefficient.hint());
  }
  return static_cast<int>(width);
}

}  // namespace axfuse::cuda
