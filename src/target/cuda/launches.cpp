#include "target/cuda/launches.h"

#include "ir/support.h"
#include "target/cuda/launcher.h"

namespace axfuse::cuda {
namespace {

/// How many launches a part may move ahead of. Its results then live longer.
constexpr int look_back = 8;
/// A kernel's parameter may have 4,095 numbers.
constexpr size_t argument_limit = 1536;
/// Distinct code in one kernel. More compiles faster as several, side by side.
constexpr size_t code_limit = 96 * 1024;

/// A kernel that is being filled with parts.
struct Draft {
  std::vector<Part> parts;
  std::vector<PartCode> codes;
  std::set<std::string> bodies;
  size_t arguments = 0;
  size_t code_size = 0;

  [[nodiscard]] bool has_room_for(const PartCode& code) const {
    return code.threads == codes.front().threads && arguments + code.arguments.size() < argument_limit &&
           (bodies.contains(code.body) || code_size + code.body.size() < code_limit);
  }

  void add(Part part, PartCode code) {
    arguments += code.arguments.size() + 2;
    if (bodies.insert(code.body).second) code_size += code.body.size();
    parts.push_back(std::move(part));
    codes.push_back(std::move(code));
  }
};

/// The last step that some work is in, and its part there if it has just one.
struct Spot {
  int step = -1;
  std::optional<int> part;

  void include(const Spot& other) {
    if (other.step == step && other.part != part) part.reset();
    if (other.step > step) *this = other;
  }
};

class Scheduler {
 public:
  Scheduler(const Graph& graph, Loops& loops, const Gpu& gpu) : graph_(graph), loops_(loops), gpu_(gpu) {}

  Schedule run(const Partition& partition) && {
    const auto scratch = find_scratch(partition, loops_.buffers);
    Schedule result;
    std::vector<Spot> spots;
    for (int k = 0; k < length(partition.steps); ++k) {
      const Partition::Step& step = partition.steps[k];
      Spot last{last_call_};
      for (const int earlier : step.after) last.include(spots[earlier]);
      if (const auto* group = std::get_if<Group>(&step.action)) {
        for (std::vector<Part>& independent : parts_of(*group, scratch[k], gpu_.settings().ordered, loops_)) {
          const Spot after = last;
          for (Part& part : independent) last.include(place(std::move(part), after));
        }
      } else if (const auto* call = std::get_if<HostCall>(&step.action)) {
        last = {last_call_ = length(steps_)};
        steps_.emplace_back(*call);
      } else {
        // What follows a barrier may overwrite, under another buffer's name, what the part before it reads.
        last.part.reset();
      }
      spots.push_back(last);
    }
    result.step_of = transformed(spots, std::mem_fn(&Spot::step));
    for (auto& step : steps_) {
      std::visit(Overloaded{[&](HostCall call) { result.steps.emplace_back(call); },
                            [&](const Draft& draft) { result.steps.emplace_back(finish(draft)); }},
                 step);
    }
    gpu_.prepare(sources_);
    return result;
  }

 private:
  [[nodiscard]] Features features(bool aligned) const { return {aligned, gpu_.settings().architecture >= 90}; }

  /// Adds a part to the end of the one that it needs, or else to the first later kernel that has room.
  Spot place(Part part, const Spot& after) {
    if (after.part) {
      auto& draft = std::get<Draft>(steps_[after.step]);
      if (std::optional<Part> both = chained(draft.parts[*after.part], part)) {
        draft.codes[*after.part] = emit(*both, loops_.failures, features(true), draft.codes.front().threads);
        draft.parts[*after.part] = std::move(*both);
        return after;
      }
    }
    PartCode code = emit(part, loops_.failures, features(true));
    int step = std::max(after.step + 1, length(steps_) - look_back);
    while (step < length(steps_) && !std::get<Draft>(steps_[step]).has_room_for(code)) ++step;
    if (step == length(steps_)) steps_.emplace_back(Draft{});
    auto& draft = std::get<Draft>(steps_[step]);
    draft.add(std::move(part), std::move(code));
    return {step, length(draft.parts) - 1};
  }

  PlannedKernel finish(const Draft& draft) {
    Source aligned = assemble(draft.codes);
    Source general = assemble(transformed(
        draft.parts, [&](const Part& part) { return emit(part, loops_.failures, features(false), aligned.threads); }));
    std::set<int> origins;
    std::set<BufferId> buffers;
    std::vector<EmptyAxisGuard> guards;
    for (const Part& part : draft.parts) {
      for (const Nest& nest : part.nests) origins.insert(nest.origins.begin(), nest.origins.end());
      guards.insert(guards.end(), part.guards.begin(), part.guards.end());
    }
    for (const Source* source : {&aligned, &general}) {
      for (const Argument& argument : source->arguments) buffers.insert(argument.buffer);
    }
    PlannedKernel planned{.operators = operators_of(origins, graph_),
                          .buffers = {buffers.lower_bound(0), buffers.end()},
                          .listing = aligned.functions};
    planned.name = kernel_name(planned.operators, planned.listing);
    const auto launcher =
        std::make_shared<Launcher>(gpu_, planned.name, std::move(aligned), std::move(general), std::move(guards));
    sources_.push_back(launcher->usual_source());
    planned.kernel = launcher;
    return planned;
  }

  const Graph& graph_;
  Loops& loops_;
  const Gpu& gpu_;
  std::vector<std::variant<Draft, HostCall>> steps_;
  int last_call_ = -1;
  std::vector<std::string> sources_;
};

}  // namespace

Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops, const Gpu& gpu) {
  return Scheduler(graph, loops, gpu).run(partition);
}

}  // namespace axfuse::cuda
