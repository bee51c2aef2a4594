#include "fuse/fuse.h"

#include "fuse/grain.h"
#include "fuse/product_tiles.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// A link that carries less of the traffic than this does not justify coarser tiles.
constexpr double negligible_share = 1.0 / 16;

constexpr double growth_margin = 8;

bool has_symbolic_size(const Group& group) {
  return std::ranges::any_of(group.members, [](const Member& m) {
    return !std::ranges::all_of(m.nest.axes, &Size::is_static, &Axis::extent);
  });
}

double weighted_work(const Group& group, const Costs& costs) {
  double total = 0;
  for (const Member& member : group.members)
    total += member.nest.work() * (member.nest.has(Role::scattered) ? costs.scattering : 1);
  return total;
}

double traffic(const std::vector<Stream>& streams) {
  double bytes = 0;
  for (const Stream& stream : streams) bytes += stream.bytes;
  return bytes;
}

/// The streams of one side, with strides along the matched loops, which are numbered from 0.
void add_matched_streams(std::vector<Stream>& into, const std::vector<Stream>& streams,
                         const std::vector<Match>& matches, AxisPart Match::* side) {
  for (const Stream& stream : streams) {
    into.push_back({stream.buffer, stream.writes, stream.bytes, {}, stream.factor});
    for (int k = 0; k < length(matches); ++k) {
      const AxisPart& part = matches[k].*side;
      into.back().strides.emplace_back(k, stream.stride(part.axis) * part.inner.hint());
    }
  }
}

bool is_kept(const Match& match, const Group& first, const Group& second) {
  return first.keeps(match.first.axis) && second.keeps(match.second.axis);
}

std::optional<std::string> objection_where_products_meet(const Group& first, const Group& second,
                                                         std::vector<Axis> axes, const std::vector<Stream>& streams,
                                                         double saved_bytes) {
  std::vector<FinestTiling> earlier;
  for (const Group* group : {&first, &second}) {
    if (std::ranges::any_of(group->members, [](const Member& member) { return member.nest.has(Role::scattered); }))
      return "a product and a scatter need tiles of different kinds";
    const std::vector<Stream> own = group->streams();
    if (has_product(own)) earlier.push_back(finest_product_tiling(group->kept_in_memory_order(), own));
  }
  const std::vector<AxisId> order = memory_order(transformed(axes, std::mem_fn(&Axis::id)), streams);
  std::ranges::sort(axes, {}, [&](const Axis& axis) { return position_of(order, axis.id); });
  return objection_to_product(axes, streams, first.work() + second.work(), saved_bytes, earlier);
}

/// Whether all members have just the matched loops and agree on the reduced ones, so that they merge into one nest.
bool become_one_nest(const Group& first, const Group& second, const std::vector<Match>& matches) {
  const Size volume = product(transformed(matches, std::mem_fn(&Match::extent)));
  const auto agrees = [&](const Member& member, AxisPart Match::* side) {
    const Nest& nest = member.nest;
    const auto same_role = [&](const Match& match) {
      return is_kept(match, first, second) || nest.axes[nest.find((match.*side).axis)].role == Role::reduced;
    };
    return product(transformed(nest.axes, std::mem_fn(&Axis::extent))) == volume &&
           (!nest.has(Role::reduced) || std::ranges::all_of(matches, same_role));
  };
  return std::ranges::all_of(first.members, [&](const Member& member) { return agrees(member, &Match::first); }) &&
         std::ranges::all_of(second.members, [&](const Member& member) { return agrees(member, &Match::second); });
}

}  // namespace

std::variant<FusionPlan, std::string> can_fuse(const Group& first, const Group& second, const Costs& costs) {
  if (length(first.members) + length(second.members) > costs.member_limit)
    return "the kernel has reached its size limit";
  Alignment alignment = align(first, second);
  const double work = weighted_work(first, costs) + weighted_work(second, costs);
  const bool may_grow = has_symbolic_size(first) || has_symbolic_size(second);
  if (work <= costs.small_work && !may_grow) return FusionPlan(std::move(alignment.matches));
  if (alignment.matches.empty()) return "they share no axis: each part of one needs the whole of the other";

  const std::vector<Stream> first_streams = first.streams();
  const std::vector<Stream> second_streams = second.streams();
  std::vector<Stream> streams;
  add_matched_streams(streams, first_streams, alignment.matches, &Match::first);
  add_matched_streams(streams, second_streams, alignment.matches, &Match::second);
  std::vector<Axis> axes;
  const bool cuts_reduced_axes =
      costs.accelerator ? become_one_nest(first, second, alignment.matches) : !has_product(streams);
  for (int k = 0; k < length(alignment.matches); ++k) {
    const Match& match = alignment.matches[k];
    if (cuts_reduced_axes || is_kept(match, first, second)) axes.push_back({k, match.extent});
  }
  if (has_product(streams)) {
    if (auto objection = objection_where_products_meet(first, second, axes, streams, alignment.saved_bytes))
      return *objection;
    return FusionPlan(std::move(alignment.matches));
  }
  const Grain grain = grain_of(axes, streams, work, costs);
  // Tiles of a fixed number grow with the symbolic sizes inside them.
  const bool fixed_count = std::ranges::all_of(axes, &Size::is_static, &Axis::extent);
  if (!Grain{work * (may_grow && fixed_count ? growth_margin : 1), grain.tiles}.is_acceptable(costs))
    return "the axes they share give too few tiles, or tiles too large for the cache";

  const double before = std::max(grain_of(first.shared, first_streams, first.work(), costs).tile_work(),
                                 grain_of(second.shared, second_streams, second.work(), costs).tile_work());
  const bool coarser = grain.tile_work() > std::max(2 * before, costs.small_work / 4);
  const bool lopsided = std::min(first.work(), second.work()) < negligible_share * work;
  // In one block, a scatter and what it writes to can meet in shared memory.
  const bool stages = costs.accelerator && work > first.work() + second.work();
  if (coarser && lopsided && !stages && alignment.saved_bytes < negligible_share * traffic(streams)) {
    return "it would save little memory traffic and make the tiles coarser";
  }
  return FusionPlan(std::move(alignment.matches));
}

Group fuse(const FusionPlan& plan, Group first, Group second, Loops& loops) {
  refine(first, second, plan.matches_, loops);
  const auto middle = first.members.insert(first.members.end(), std::make_move_iterator(second.members.begin()),
                                           std::make_move_iterator(second.members.end()));
  std::ranges::inplace_merge(first.members, middle, {}, &Member::task);
  return first;
}

}  // namespace axfuse
