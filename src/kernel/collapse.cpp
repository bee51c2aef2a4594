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

}  // namespace axfuse
