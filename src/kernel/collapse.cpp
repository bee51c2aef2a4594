#include "kernel/collapse.h"

#include "fuse/nest_builder.h"
#include "ir/support.h"

namespace axfuse {

bool can_collapse(const Nest& nest, int outer, int inner, const Size& inner_extent,
                  const std::function<bool(BufferId)>& exempt) {
  if (nest.axes[outer].role != nest.axes[inner].role || nest.axes[outer].role == Role::routed) return false;
  if (nest.axes[outer].role != Role::parallel && nest.axes[outer].role != Role::reduced && inner != outer + 1)
    return false;
  return std::ranges::all_of(nest.code, [&](const Instr& instr) {
    if (instr.touches_memory() && exempt && exempt(instr.buffer)) return true;
    return std::ranges::all_of(instr.indices, [&](const Index& index) {
      return index.coefficient(outer) == index.coefficient(inner) * inner_extent;
    });
  });
}

Nest collapse(const Nest& nest, int inner) {
  const int outer = inner - 1;
  std::vector<Axis> axes = nest.axes;
  axes[inner].extent *= axes[outer].extent;
  axes.erase(axes.begin() + outer);
  std::vector<Index> positions = own_positions(length(axes));
  positions.insert(positions.begin() + outer, Index{});
  NestBuilder builder(std::move(axes));
  builder.copy(nest, positions);
  return std::move(builder).finish();
}

Nest collapse_loops(Nest nest, const std::function<bool(const Size&)>& varies) {
  for (int inner = length(nest.axes) - 1; inner > 0; --inner) {
    const Size extent = nest.axes[inner].extent;
    if (!varies(extent) && can_collapse(nest, inner - 1, inner, extent)) nest = collapse(nest, inner);
  }
  return nest;
}

Nest join_short_loops(Nest nest) {
  constexpr int64_t longest_inner = 7;
  constexpr int64_t longest_outer = 15;
  constexpr int64_t longest_joined = 64;
  const int inner = length(nest.axes) - 1;
  const int outer = inner - 1;
  const auto is_parallel = [](const Axis& axis) { return axis.role == Role::parallel; };
  if (outer < 0 || !std::ranges::all_of(nest.axes, is_parallel)) return nest;
  const Size width = nest.axes[inner].extent;
  const Size height = nest.axes[outer].extent;
  const auto is_short = [](const Size& size, int64_t limit) { return size.is_static() && size.constant() <= limit; };
  if (!is_short(width, longest_inner) || !is_short(height, longest_outer) || !is_short(width * height, longest_joined))
    return nest;
  const auto stays_near = [&](const Instr& instr) {
    if (!instr.touches_memory()) return instr.kind != Instr::Kind::digit && instr.kind != Instr::Kind::bound;
    const Size down = instr.indices[0].coefficient(outer);
    const Size across = instr.indices[0].coefficient(inner);
    if (instr.is_store()) return across == 1 && down == width;
    return down.is_static() && across.is_static() &&
           std::abs(down.constant()) * (height.constant() - 1) + std::abs(across.constant()) * (width.constant() - 1) <
               longest_joined;
  };
  if (!std::ranges::all_of(nest.code, stays_near)) return nest;

  std::vector<Axis> axes(nest.axes.begin(), nest.axes.end() - 1);
  axes.back().extent = width * height;
  NestBuilder builder(std::move(axes));
  const Index row = builder.digit(Index::of(outer), width, height, false);
  const Index column = builder.digit(Index::of(outer), 1, width, true);
  std::vector<Index> positions = own_positions(outer);
  positions.insert(positions.end(), {row, column});
  builder.copy(nest, positions, [&](Instr& instr, Ref old) {
    for (int k = 0; k < length(instr.indices); ++k) {
      const Index& given = nest.code[old].indices[k];
      if (const Size step = given.coefficient(inner); given.coefficient(outer) == step * width)
        instr.indices[k] = instr.indices[k] + (Index::of(outer) + row * -width + column * -1) * step;
    }
    return std::optional<Ref>();
  });
  return std::move(builder).finish();
}

}  // namespace axfuse
