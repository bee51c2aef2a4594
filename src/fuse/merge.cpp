#include "fuse/merge.h"

#include <map>

#include "fuse/align.h"
#include "fuse/nest_builder.h"
#include "fuse/streaming.h"
#include "ir/support.h"

namespace axfuse {
namespace {

// Past these a loop runs out of registers or of the cache's ways.
constexpr int instruction_limit = 256;
constexpr int stream_limit = 24;
/// How many unrelated members a nest may move ahead of.
constexpr int search_limit = 8;

bool is_plain(const Nest& nest) {
  return std::ranges::all_of(
             nest.code,
             [](const Instr& instr) { return !instr.is_store() || instr.assigns() || instr.write == Write::reduce; }) &&
         !nest.has(Role::scattered) && !nest.has(Role::ragged) && !nest.routing;
}

bool reduces(const Nest& nest) { return std::ranges::any_of(nest.code, &Instr::reduces); }

/// Such a nest walks down columns to keep its totals in registers, which is a poor order for writing rows.
bool reduces_columns(const Member& member) {
  const std::vector<AxisId> order = memory_order(axis_ids(member.nest), member.streams);
  return member.nest.has(Role::reduced) && member.nest.axes[member.nest.find(order.back())].role != Role::reduced;
}

template <typename Relation>
bool any_pair(const Member& first, const Member& second, Relation related) {
  return std::ranges::any_of(first.accesses, [&](const Access& a) {
    return std::ranges::any_of(second.accesses, [&](const Access& b) { return related(a, b); });
  });
}

/// A member as a group over the axes that it does not share with the rest of its kernel.
Group inner_loops(const Member& member, const std::vector<Axis>& shared) {
  return {{member}, filtered(member.nest.axes, [&](const Axis& axis) {
            return std::ranges::find(shared, axis.id, &Axis::id) == shared.end();
          })};
}

/// One nest that runs both bodies. Empty unless each element passes between them within one iteration.
std::optional<Nest> concatenate(const Nest& first, const Nest& second, const std::vector<Buffer>& buffers) {
  std::vector<Axis> axes = first.axes;
  std::vector<Index> positions;
  for (const Axis& axis : second.axes) {
    const int k = first.find(axis.id);
    if (reduces(first) && reduces(second) && axes[k].role != axis.role) return std::nullopt;
    if (axis.role == Role::reduced) axes[k].role = Role::reduced;
    positions.push_back(Index::of(k));
  }
  NestBuilder builder(axes);
  builder.copy(first, own_positions(length(axes)));
  const std::vector<Instr> earlier = filtered(builder.nest().code, std::mem_fn(&Instr::touches_memory));
  bool legal = true;
  builder.copy(second, positions, [&](Instr& instr, Ref) {
    std::optional<Ref> forwarded;
    for (const Instr& other : earlier) {
      if (!instr.touches_memory() ||
          !conflict({instr.buffer, instr.is_store()}, {other.buffer, other.is_store()}, buffers)) {
        continue;
      }
      legal &= other.indices == instr.indices && !other.reduces() && !instr.reduces();
      if (!instr.is_store()) forwarded = other.operands[0];
    }
    return forwarded;
  });
  return legal ? std::optional(std::move(builder).finish()) : std::nullopt;
}

std::optional<Member> merged(const Member& first, const Member& second, const std::vector<Axis>& shared, Loops& loops) {
  if (!is_plain(first.nest) || !is_plain(second.nest) || first.nest.work() != second.nest.work() ||
      length(first.nest.code) + length(second.nest.code) > instruction_limit ||
      !any_pair(first, second, [](const Access& a, const Access& b) { return a.buffer == b.buffer; })) {
    return std::nullopt;
  }
  if (second.nest.streams != 0 && spoils_streaming(first, second.nest.code.back().dtype, loops.costs))
    return std::nullopt;
  // A transpose takes its rows a vector at a time, and would look each one up as often.
  if (!loops.costs.accelerator && transposes(second) && !transposes(first) &&
      std::ranges::count(first.nest.code, Instr::Kind::bound, &Instr::kind) > 1)
    return std::nullopt;
  const auto writes_results = [&](const Member& member) {
    return !loops.costs.accelerator && std::ranges::any_of(member.nest.code, [&](const Instr& i) {
      return i.write == Write::stream || (i.assigns() && !loops.buffers[i.buffer].is_private());
    });
  };
  if ((reduces_columns(first) && writes_results(second)) || (reduces_columns(second) && writes_results(first)))
    return std::nullopt;
  Group a = inner_loops(first, shared);
  Group b = inner_loops(second, shared);
  refine(a, b, align(a, b).matches, loops);
  const size_t matched = shared.size() + a.shared.size();
  if (a.members[0].nest.axes.size() != matched || b.members[0].nest.axes.size() != matched) return std::nullopt;
  std::optional<Nest> nest = concatenate(a.members[0].nest, b.members[0].nest, loops.buffers);
  if (!nest || std::ranges::count_if(nest->code, &Instr::touches_memory) > stream_limit) return std::nullopt;
  return Member(first.task, std::move(*nest), loops.buffers);
}

/// Puts each nest just before the first that needs it, so that pieces are finished one at a time while in cache.
void order_by_need(Group& group, const std::vector<Buffer>& buffers) {
  const int count = length(group.members);
  std::vector<std::vector<int>> needs(count);
  std::vector<bool> is_needed(count);
  std::map<BufferId, std::vector<std::pair<int, const Access*>>> earlier;
  for (int k = 0; k < count; ++k) {
    for (const Access& access : group.members[k].accesses) {
      for (const auto& [other, its] : earlier[access.buffer]) {
        if (other == k || !conflict(*its, access, buffers)) continue;
        needs[k].push_back(other);
        is_needed[other] = true;
      }
      earlier[access.buffer].emplace_back(k, &access);
    }
    std::ranges::sort(needs[k]);
  }
  std::vector<Member> ordered;
  std::vector<bool> is_placed(count);
  const auto place = [&](const auto& self, int k) -> void {
    if (is_placed[k]) return;
    is_placed[k] = true;
    for (const int other : needs[k]) self(self, other);
    ordered.push_back(std::move(group.members[k]));
  };
  for (int k = 0; k < count; ++k) {
    if (!is_needed[k]) place(place, k);
  }
  group.members = std::move(ordered);
}

/// Returns whether any nests have merged.
bool merge_once(Group& group, Loops& loops) {
  std::vector<Member> result;
  const auto absorb = [&](const Member& member) {
    for (int k = length(result) - 1; k >= std::max(0, length(result) - search_limit); --k) {
      if (std::optional<Member> both = merged(result[k], member, group.shared, loops)) {
        result[k] = std::move(*both);
        return true;
      }
      const auto ordered = [&](const Access& a, const Access& b) { return conflict(a, b, loops.buffers); };
      if (any_pair(result[k], member, ordered)) break;
    }
    return false;
  };
  for (Member& member : group.members) {
    if (!absorb(member)) result.push_back(std::move(member));
  }
  const size_t before = std::exchange(group.members, std::move(result)).size();
  return group.members.size() < before;
}

}  // namespace

void merge_nests(Group& group, Loops& loops) {
  const bool has_merged = merge_once(group, loops);
  if (!loops.costs.accelerator) return order_by_need(group, loops.buffers);
  // A merged nest may now share a buffer with an earlier one, and nests that stay apart may each need a launch.
  if (has_merged) merge_once(group, loops);
}

}  // namespace axfuse
