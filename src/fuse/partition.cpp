#include "fuse/partition.h"

#include <map>
#include <ranges>

#include "fuse/digits.h"
#include "fuse/fuse.h"
#include "fuse/merge.h"
#include "fuse/nest_builder.h"
#include "fuse/streaming.h"
#include "fuse/task_graph.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// Two readers of a value that are further apart than this would keep their results alive for too long.
constexpr int sibling_distance = 64;
/// The search for work that must run in between costs time in proportion to the distance.
constexpr int link_distance = 2048;
/// Siblings fuse when the value that both read is at least this share of what one of them touches.
constexpr double sibling_share = 0.2;
constexpr int64_t short_run_bytes = 4096;
constexpr int round_limit = 8;

/// Two tasks that touch the same memory.
struct Link {
  int first = 0;
  int second = 0;
  double bytes = 0;
  bool passes_value = false;
  std::string refusal;
};

double bytes_touched(const Member& member, std::optional<BufferId> buffer = std::nullopt) {
  double bytes = 0;
  for (const Access& access : member.accesses)
    bytes += buffer.value_or(access.buffer) == access.buffer ? access.bytes : 0;
  return bytes;
}

Size first_element(const Nest& nest, BufferId buffer, const Loops& loops) {
  return flat_index(nest, std::ranges::find(nest.code, buffer, &Instr::buffer)->indices, loops.buffers[buffer].strides)
      .offset;
}

class Partitioner {
 public:
  explicit Partitioner(Loops& loops) : loops_(loops), order_(loops.tasks) {
    for (int task = 0; task < length(loops.tasks); ++task) {
      if (auto* nest = std::get_if<Nest>(&loops.tasks[task].action)) {
        groups_.emplace(task, Group::of(task, std::move(*nest), loops));
      }
    }
  }

  Partition run() && {
    std::vector<Link> links = find_links();
    std::ranges::stable_sort(links, std::greater(),
                             [](const Link& link) { return link.bytes * (link.passes_value ? 2 : 1); });
    // A link that is refused for the work between its ends may succeed once that work has joined one of them.
    for (int round = 0; round < round_limit; ++round) {
      if (std::erase_if(links, [&](Link& link) { return try_to_fuse(link); }) == 0) break;
    }
    stage_results();
    for (auto& [task, group] : groups_) merge_nests(group, loops_);
    drop_unread_stores();
    return collect(links);
  }

 private:
  [[nodiscard]] std::vector<Link> find_links() const {
    std::vector<Link> links;
    std::map<BufferId, std::vector<int>> readers;
    std::map<BufferId, int> last_short_piece;
    for (const auto& [task, group] : groups_) {
      const Member& member = group.members[0];
      for (const int earlier : loops_.tasks[task].after) {
        const auto other = groups_.find(earlier);
        if (other == groups_.end()) continue;
        links.push_back({earlier, task, align(other->second, group).saved_bytes, true});
      }
      if (writes_short_runs(member)) {
        const auto [last, is_first] = last_short_piece.try_emplace(member.streams.back().buffer, task);
        if (!is_first) links.push_back({std::exchange(last->second, task), task, 0, false});
      }
      for (const Access& access : member.accesses) {
        if (access.writes) continue;
        std::vector<int>& earlier = readers[access.buffer];
        if (!earlier.empty() && earlier.back() == task) continue;
        // A reader of a small part, such as the first row, must not hide the last reader of the whole.
        for (const int other : std::views::reverse(earlier)) {
          if (task - other > sibling_distance) break;
          const Member& sibling = groups_.at(other).members[0];
          const bool reads_as_much = 2 * bytes_touched(sibling, access.buffer) >= bytes_touched(member, access.buffer);
          if (other == earlier.back() || reads_as_much) link_siblings(sibling, member, access.buffer, links);
          if (reads_as_much) break;
        }
        earlier.push_back(task);
      }
    }
    return links;
  }

  /// Such pieces of a concatenation share cache lines and pages, which two cores would otherwise take from each other.
  [[nodiscard]] bool writes_short_runs(const Member& member) const {
    if (loops_.costs.accelerator || member.streams.empty() || member.nest.is_product()) return false;
    const Stream& written = member.streams.back();
    const Buffer& buffer = loops_.buffers[written.buffer];
    if (!written.writes || !buffer.in_pieces) return false;
    const std::optional<int64_t> run = member.unbroken_run({written});
    return run && *run * byte_size(buffer.dtype) <= short_run_bytes;
  }

  void link_siblings(const Member& first, const Member& second, BufferId buffer, std::vector<Link>& links) const {
    // Readers of different parts of a row gain from sharing a core's cache. In one block they would take turns.
    if (loops_.costs.accelerator &&
        first_element(first.nest, buffer, loops_) != first_element(second.nest, buffer, loops_))
      return;
    const double bytes = std::min(bytes_touched(first, buffer), bytes_touched(second, buffer));
    if (bytes >= sibling_share * std::min(bytes_touched(first), bytes_touched(second)))
      links.push_back({first.task, second.task, bytes, false});
  }

  /// Returns whether the link's ends now share a group.
  bool try_to_fuse(Link& link) {
    int first = order_.find(link.first);
    int second = order_.find(link.second);
    if (first == second) return true;
    if (order_.position(first) > order_.position(second)) std::swap(first, second);
    if (order_.position(second) - order_.position(first) > link_distance) {
      link.refusal = "they are too far apart in the program";
      return false;
    }
    auto verdict = can_fuse(groups_.at(first), groups_.at(second), loops_.costs);
    if (auto* reason = std::get_if<std::string>(&verdict)) {
      link.refusal = std::move(*reason);
      return false;
    }
    if (const std::optional<int> obstacle = order_.between(first, second)) {
      link.refusal = describe_obstacle(*obstacle);
      return false;
    }
    Group& joined = groups_.at(first);
    joined =
        fuse(std::get<FusionPlan>(verdict), std::move(joined), std::move(groups_.extract(second).mapped()), loops_);
    order_.join(first, second);
    return true;
  }

  [[nodiscard]] const char* describe_obstacle(int task) const {
    return std::visit(Overloaded{[](const Nest&) { return "another kernel must run between them"; },
                                 [](const HostCall&) { return "a PyTorch operator must run between them"; },
                                 [](const Barrier& barrier) { return barrier.reason; }},
                      loops_.tasks[task].action);
  }

  void stage_results() {
    std::vector<std::set<int>> users(loops_.buffers.size());
    std::vector<std::set<int>> writers(loops_.buffers.size());
    for (const auto& [task, group] : groups_) {
      for (const Member& member : group.members) {
        for (const Access& access : member.accesses) {
          users[access.buffer].insert(task);
          if (access.writes) writers[access.buffer].insert(task);
        }
      }
    }
    std::vector<bool> outside(loops_.buffers.size());
    std::map<int, std::vector<BufferId>> results;
    for (BufferId id = 0; id < length(outside); ++id) {
      outside[id] = !loops_.buffers[id].is_private() || users[id].size() > 1;
      if (writers[id].size() == 1 && !loops_.buffers[id].is_input) results[*writers[id].begin()].push_back(id);
    }
    if (!loops_.costs.accelerator) {
      for (auto& [task, group] : groups_) stream_pieces(group, outside, loops_);
    }
    for (const auto& [task, buffers] : results) {
      if (loops_.costs.accelerator) {
        stage_scattered_results(groups_.at(task), filtered(buffers, [&](BufferId id) { return outside[id]; }), loops_);
      } else {
        stream_results(groups_.at(task), buffers, outside, loops_);
      }
    }
  }

  /// Merging nests passes values in registers, which may leave their buffers without a reader.
  void drop_unread_stores() {
    std::vector<bool> read(loops_.buffers.size());
    for (const auto& [task, group] : groups_) {
      for (const Member& member : group.members) {
        for (const Access& access : member.accesses) read[access.buffer] = read[access.buffer] || !access.writes;
      }
    }
    const auto unread = [&](const Instr& instr) {
      return instr.is_store() && !read[instr.buffer] && loops_.buffers[instr.buffer].is_private();
    };
    for (auto& [task, group] : groups_) {
      for (Member& member : group.members) {
        if (std::ranges::none_of(member.nest.code, unread)) continue;
        Nest nest = rewritten(member.nest, [&](NestBuilder&, Instr& instr, Ref) {
          return unread(instr) ? std::optional(-1) : std::nullopt;
        });
        member = Member(member.task, std::move(nest), loops_.buffers);
      }
      std::erase_if(group.members,
                    [](const Member& member) { return std::ranges::none_of(member.nest.code, &Instr::has_effect); });
    }
  }

  Partition collect(const std::vector<Link>& refused) {
    Partition result;
    std::map<int, int> step_of;
    for (const int set : order_.order()) {
      step_of[set] = length(result.steps);
      Partition::Step step{Barrier{},
                           transformed(order_.predecessors(set), [&](int earlier) { return step_of.at(earlier); })};
      if (const auto* call = std::get_if<HostCall>(&loops_.tasks[set].action)) step.action = *call;
      if (const auto group = groups_.find(set); group != groups_.end() && !group->second.members.empty()) {
        step.action = std::move(group->second);
      }
      result.steps.push_back(std::move(step));
    }
    std::set<std::pair<int, int>> reported;
    for (const Link& link : refused) {
      const std::pair ends(step_of.at(order_.find(link.first)), step_of.at(order_.find(link.second)));
      // A group whose stores nobody reads has gone.
      const auto runs = [&](int step) { return std::holds_alternative<Group>(result.steps[step].action); };
      if (link.passes_value && ends.first != ends.second && runs(ends.first) && runs(ends.second) &&
          reported.insert(ends).second) {
        result.refusals.push_back({ends.first, ends.second, link.refusal});
      }
    }
    return result;
  }

  Loops& loops_;
  TaskGraph order_;
  std::map<int, Group> groups_;  ///< by the task that names the set
};

}  // namespace

Partition partition(Loops& loops) { return Partitioner(loops).run(); }

}  // namespace axfuse
