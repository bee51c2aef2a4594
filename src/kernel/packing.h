#pragma once

#include "ir/support.h"
#include "kernel/part.h"
#include "kernel/schedule.h"

namespace axfuse {

enum class Chaining : uint8_t {
  done,      ///< the launch now runs the part after those that it needs
  needless,  ///< it needs none of the launch's parts, and may run beside them
  refused,
};

/// Puts the parts of a partition into an accelerator's launches. A launch costs microseconds, so parts that do not
/// depend on each other share one.
///
/// `Launches` is the target. Its `Draft` lists the parts of one launch, each with its `Code`, and it has:
///  - `parts_for(member)`, `ordered()` and `code_of(part)`;
///  - `make_room(draft, entry)`, which may change the code of either, and says if the entry can be added;
///  - `chain(draft, part)`, which returns a `Chaining`;
///  - `finish(draft)`, which makes the `PlannedKernel`.
template <typename Launches>
class LaunchPacker {
 public:
  LaunchPacker(Loops& loops, Launches& launches) : loops_(loops), launches_(launches) {}

  Schedule run(const Partition& partition) && {
    const auto scratch = find_scratch(partition, loops_.buffers);
    const auto alone = [&](const Member& member) { return launches_.parts_for(member); };
    std::vector<Spot> spots;
    for (int k = 0; k < length(partition.steps); ++k) {
      const Partition::Step& step = partition.steps[k];
      Spot last{last_call_};
      for (const int earlier : step.after) last.include(spots[earlier]);
      if (const auto* group = std::get_if<Group>(&step.action)) {
        for (std::vector<Part>& independent : parts_of(*group, scratch[k], launches_.ordered(), loops_, alone)) {
          const Spot after = last;
          for (Part& part : independent) last.include(place(std::move(part), after));
        }
      } else if (const auto* call = std::get_if<HostCall>(&step.action)) {
        last = {last_call_ = length(steps_)};
        steps_.emplace_back(*call);
      } else {
        // What follows a barrier may overwrite, under another buffer's name, what the part before it reads.
        last.follows_barrier = true;
      }
      spots.push_back(last);
    }
    Schedule result{.step_of = transformed(spots, std::mem_fn(&Spot::step))};
    for (const auto& step : steps_) {
      std::visit(Overloaded{[&](HostCall call) { result.steps.emplace_back(call); },
                            [&](const Draft& draft) { result.steps.emplace_back(launches_.finish(draft)); }},
                 step);
    }
    return result;
  }

 private:
  using Draft = typename Launches::Draft;

  /// How many launches a part may move ahead of. Its results then live longer.
  static constexpr int look_back = 8;

  /// The last step that some work is in.
  struct Spot {
    int step = -1;
    bool follows_barrier = false;

    void include(const Spot& other) {
      if (other.step == step) follows_barrier |= other.follows_barrier;
      if (other.step > step) *this = other;
    }
  };

  /// Adds a part to the end of those that it needs, or else to the first later launch that has room.
  Spot place(Part part, const Spot& after) {
    const bool is_open = after.step > last_call_ && !after.follows_barrier;
    const Chaining chaining = is_open ? launches_.chain(std::get<Draft>(steps_[after.step]), part) : Chaining::refused;
    if (chaining == Chaining::done) return after;
    auto code = launches_.code_of(part);
    typename Draft::value_type entry(std::move(part), std::move(code));
    int step = std::max(after.step + (chaining == Chaining::refused ? 1 : 0), length(steps_) - look_back);
    while (step < length(steps_) && !launches_.make_room(std::get<Draft>(steps_[step]), entry)) ++step;
    if (step == length(steps_)) steps_.emplace_back(Draft{});
    std::get<Draft>(steps_[step]).push_back(std::move(entry));
    return {step};
  }

  Loops& loops_;
  Launches& launches_;
  std::vector<std::variant<Draft, HostCall>> steps_;
  int last_call_ = -1;
};

/// All of a launch's `PlannedKernel` but the kernel itself. Negative `buffers` stand for none.
template <typename Draft>
PlannedKernel describe_launch(const Draft& draft, const std::set<BufferId>& buffers, const std::string& listing,
                              const Graph& graph) {
  std::set<int> origins;
  for (const auto& [part, code] : draft) {
    for (const Nest& nest : part.nests) origins.insert(nest.origins.begin(), nest.origins.end());
  }
  const std::vector<std::string> operators = operators_of(origins, graph);
  return {{}, kernel_name(operators, listing), operators, {buffers.lower_bound(0), buffers.end()}, listing};
}

template <typename Draft>
std::vector<EmptyAxisGuard> guards_of_launch(const Draft& draft) {
  std::vector<EmptyAxisGuard> guards;
  for (const auto& [part, code] : draft) guards.insert(guards.end(), part.guards.begin(), part.guards.end());
  return guards;
}

}  // namespace axfuse
