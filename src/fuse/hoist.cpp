#include "fuse/hoist.h"

#include "fuse/digits.h"
#include "fuse/layout.h"
#include "fuse/nest_builder.h"
#include "ir/support.h"

namespace axfuse {
namespace {

constexpr double lanes = 8;           ///< a scalar instruction costs as much as a vector of about this many
constexpr double strided_cost = 12;   ///< of filling a vector element by element
constexpr double nest_cost = 20'000;  ///< of calling, and a share of compiling, one more nest
constexpr double worthwhile_saving = 0.1;

}  // namespace

Nest extract(Nest& nest, Ref value, Loops& loops) {
  const AxisSet varies = dependences(nest)[value];
  const DType dtype = nest.code[value].dtype;
  std::vector<Axis> axes;
  std::vector<Index> inside(nest.axes.size());
  std::vector<Index> outside;
  for (const AxisId id : memory_order(axis_ids(nest), streams_of(nest, loops.buffers))) {
    const int k = nest.find(id);
    if (!varies[k]) continue;
    inside[k] = Index::of(length(axes));
    outside.push_back(Index::of(k));
    axes.push_back({loops.new_axis(), nest.axes[k].extent});
  }
  const Shape shape = transformed(axes, [](const Axis& axis) { return axis.extent; });
  const BufferId buffer = loops.add({dtype, shape, contiguous_strides(shape)});

  NestBuilder builder(axes);
  const auto without_effects = [](Instr& instr, Ref) { return instr.has_effect() ? std::optional(-1) : std::nullopt; };
  builder.store(buffer, own_positions(length(axes)), builder.copy(nest, inside, without_effects)[value]);
  Nest producer = std::move(builder).finish();
  producer.routing.reset();

  nest = rewritten(nest, [&](NestBuilder& into, Instr&, Ref old) {
    return old == value ? std::optional(into.load(buffer, dtype, outside)) : std::nullopt;
  });
  return producer;
}

std::optional<Ref> worth_hoisting(const Nest& nest, const std::vector<Buffer>& buffers) {
  std::vector<int> loops =
      transformed(memory_order(axis_ids(nest), streams_of(nest, buffers)), [&](AxisId id) { return nest.find(id); });
  std::erase_if(loops, [&](int k) { return nest.axes[k].role == Role::routed; });
  if (loops.size() < 2 || nest.has(Role::ragged) || nest.work() * nest.cost() < nest_cost) return std::nullopt;
  const int innermost = loops.back();
  const std::vector<AxisSet> varies = dependences(nest);

  // An instruction runs once for each iteration of the loops down to the last that it varies along.
  const auto runs = [&](Ref ref) {
    AxisSet around;
    for (int depth = 0; (varies[ref] & ~around).any(); ++depth) around.set(loops[depth]);
    return estimated_volume(nest, around) * (varies[ref][innermost] ? 1 : lanes);
  };
  const auto unit_cost = [&](const Instr& instr, Ref ref) {
    if (instr.kind != Instr::Kind::load || !varies[ref][innermost]) return cost(instr);
    const Size stride = flat_index(nest, instr.indices, buffers[instr.buffer].strides).coefficient(innermost);
    return stride == 1 ? cost(instr) : strided_cost;
  };
  const auto unit_costs =
      transformed(count_to(length(nest.code)), [&](Ref ref) { return unit_cost(nest.code[ref], ref); });

  double total = 0;
  std::vector<Ref> candidates;
  for (Ref ref = 0; ref < length(nest.code); ++ref) {
    total += unit_costs[ref] * runs(ref);
    for (const Ref operand : nest.code[ref].operands) {
      if (varies[operand] != varies[ref] && varies[operand].any()) add_unique(candidates, operand);
    }
  }

  std::optional<Ref> best;
  double best_saving = std::max(nest_cost, worthwhile_saving * total);
  for (const Ref candidate : candidates) {
    const std::vector<bool> needed = needed_for(nest, {candidate});
    const double elements = estimated_volume(nest, varies[candidate]);
    const double memory_cost = cost(Instr{.kind = Instr::Kind::load});
    double saving = -memory_cost * (runs(candidate) + elements);
    for (Ref ref = 0; ref <= candidate; ++ref) {
      // Indexed loads do not get cheaper in a vector.
      const bool stays_scalar = nest.code[ref].kind != Instr::Kind::apply && !varies[ref][innermost];
      if (needed[ref]) saving += unit_costs[ref] * (runs(ref) - elements * (stays_scalar ? lanes : 1));
    }
    if (saving > best_saving) std::tie(best, best_saving) = std::pair(candidate, saving);
  }
  return best;
}

}  // namespace axfuse
