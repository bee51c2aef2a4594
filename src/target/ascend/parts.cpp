#include "target/ascend/parts.h"

#include "fuse/grain.h"

namespace axfuse::ascend {
namespace {

/// Into how many partial results a reduction is cut, so that few rows still reach every core.
Size count_chunks(const Member& member) {
  std::vector<Axis> rows = member.nest.axes;
  std::erase_if(rows, [](const Axis& axis) { return axis.role != Role::parallel; });
  const Grain grain = grain_of(rows, member.streams, member.nest.work(), costs);
  if (grain.is_acceptable(costs)) return 1;
  const double chunks = std::min(wanted_tasks / grain.tiles, grain.tile_work() / costs.small_work);
  return std::max<int64_t>(static_cast<int64_t>(chunks), 1);
}

}  // namespace

PartSequence parts_for(const Member& member, bool ordered, Loops& loops) {
  if (ordered && member.nest.has(Role::scattered)) {
    PartBuilder builder(axes_with(member, {Role::parallel}), true, loops);
    builder.add(member);
    return {{std::move(builder).finish()}};
  }
  return in_chunks(member, axes_with(member, {Role::parallel, Role::scattered}),
                   member.nest.has(Role::reduced) ? count_chunks(member) : 1, loops);
}

}  // namespace axfuse::ascend
