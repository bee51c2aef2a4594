#include "fuse/align.h"

#include <map>

#include "fuse/nest_builder.h"
#include "ir/support.h"

namespace axfuse {
namespace {

using AccessPair = std::pair<const Access*, const Access*>;

bool is_shared(const Group& group, AxisId axis) {
  return std::ranges::find(group.shared, axis, &Axis::id) != group.shared.end();
}

/// The digits that two places have in common.
std::optional<Match> overlap(const Place& a, const Place& b) {
  if (a.dimension != b.dimension) return std::nullopt;
  const Size a_top = a.stride * a.extent;
  const Size b_top = b.stride * b.extent;
  const Size low = exact_div(a.stride, b.stride) ? a.stride : b.stride;
  const Size high = exact_div(a_top, b_top) ? b_top : a_top;
  const std::optional<Size> a_inner = exact_div(low, a.stride);
  const std::optional<Size> b_inner = exact_div(low, b.stride);
  const std::optional<Size> extent = exact_div(high, low);
  if (!a_inner || !b_inner || !extent || *extent == 1 || !exact_div(b_top, high)) return std::nullopt;
  return Match{{a.axis, *a_inner}, {b.axis, *b_inner}, *extent};
}

bool holds_for(const Match& match, const AccessPair& pair) {
  const Place* a = pair.first->place_of(match.first.axis);
  const Place* b = pair.second->place_of(match.second.axis);
  return a != nullptr && b != nullptr && a->dimension == b->dimension &&
         a->stride * match.first.inner == b->stride * match.second.inner;
}

std::vector<Match> matches_through(const AccessPair& pair, const Group& first, const Group& second) {
  std::vector<Match> matches;
  for (const Place& a : pair.first->places) {
    for (const Place& b : pair.second->places) {
      if (!is_shared(first, a.axis) || !is_shared(second, b.axis)) continue;
      const std::optional<Match> match = overlap(a, b);
      // The router deals out whole ranges of rows, so a routed axis is never split.
      if (!match || (match->extent != a.extent && first.uses_as(a.axis, Role::routed)) ||
          (match->extent != b.extent && second.uses_as(b.axis, Role::routed))) {
        continue;
      }
      matches.push_back(*match);
    }
  }
  return matches;
}

/// Cuts the axes of one group into the parts that matches name.
class Splitter {
 public:
  Splitter(Group& group, Loops& loops) : group_(group), loops_(loops) {
    for (const Axis& axis : group.shared) fragments_.push_back({{axis.id, 1}, axis.extent, axis.id});
  }

  AxisId isolate(const AxisPart& part, const Size& extent) {
    for (int k = 0; k < length(fragments_); ++k) {
      const Fragment fragment = fragments_[k];
      const std::optional<Size> below = exact_div(part.inner, fragment.part.inner);
      if (fragment.part.axis != part.axis || !below || !exact_div(fragment.extent, *below * extent)) continue;
      if (fragment.extent == extent) return fragment.id;
      split(k, *below != 1 ? *below : extent);
      return isolate(part, extent);
    }
    fail("matches overlap on axis {}", part.axis);
  }

 private:
  struct Fragment {
    AxisPart part;
    Size extent;
    AxisId id;
  };

  void split(int k, const Size& inner) {
    const Fragment whole = fragments_[k];
    const AxisId inner_id = loops_.new_axis();
    for (Member& member : group_.members) {
      member = Member(member.task, split_axis(member.nest, whole.id, inner, inner_id), loops_.buffers);
    }
    fragments_[k] = {{whole.part.axis, whole.part.inner * inner}, floor_div(whole.extent, inner), whole.id};
    fragments_.push_back({whole.part, inner, inner_id});
  }

  Group& group_;
  Loops& loops_;
  std::vector<Fragment> fragments_;
};

void rename_axes(Group& group, const std::map<AxisId, AxisId>& names) {
  const auto rename = [&](AxisId& id) {
    if (const auto found = names.find(id); found != names.end()) id = found->second;
  };
  for (Member& member : group.members) {
    for (Axis& axis : member.nest.axes) rename(axis.id);
    for (Access& access : member.accesses) {
      for (Place& place : access.places) rename(place.axis);
    }
    for (Stream& stream : member.streams) {
      for (auto& [axis, stride] : stream.strides) rename(axis);
    }
  }
}

}  // namespace

Alignment align(const Group& first, const Group& second) {
  std::multimap<BufferId, const Access*> theirs;
  for (const Member& member : second.members) {
    for (const Access& access : member.accesses) theirs.emplace(access.buffer, &access);
  }
  std::vector<AccessPair> conflicts;
  std::vector<AccessPair> common_reads;
  for (const Member& member : first.members) {
    for (const Access& access : member.accesses) {
      for (auto [other, end] = theirs.equal_range(access.buffer); other != end; ++other) {
        // Pieces of one buffer may be written in any order, but a tile must mean the same part of it to all of them.
        (access.writes || other->second->writes ? conflicts : common_reads).emplace_back(&access, other->second);
      }
    }
  }
  const std::vector<AccessPair>& links = conflicts.empty() ? common_reads : conflicts;
  if (links.empty()) return {};

  const auto bytes = [](const AccessPair& pair) { return std::min(pair.first->bytes, pair.second->bytes); };
  const AccessPair anchor = std::ranges::max(links, {}, bytes);
  Alignment alignment{matches_through(anchor, first, second), bytes(anchor)};
  std::erase_if(alignment.matches, [&](const Match& match) {
    return !std::ranges::all_of(conflicts, [&](const AccessPair& pair) { return holds_for(match, pair); });
  });
  if (!conflicts.empty()) {
    alignment.saved_bytes = 0;
    for (const AccessPair& pair : conflicts) alignment.saved_bytes += bytes(pair);
  }
  return alignment;
}

void refine(Group& first, Group& second, const std::vector<Match>& matches, Loops& loops) {
  Splitter first_axes(first, loops);
  Splitter second_axes(second, loops);
  std::vector<Axis> shared;
  std::map<AxisId, AxisId> names;
  // An axis that is no longer shared keeps its id in each member, which is harmless: ids only meet when shared.
  for (const Match& match : matches) {
    shared.push_back({first_axes.isolate(match.first, match.extent), match.extent});
    names[second_axes.isolate(match.second, match.extent)] = shared.back().id;
  }
  rename_axes(second, names);
  first.shared = second.shared = shared;
}

}  // namespace axfuse
