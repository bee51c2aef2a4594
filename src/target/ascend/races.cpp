#include "target/ascend/races.h"

#include <map>

#include "ir/support.h"

namespace axfuse::ascend {
namespace {

constexpr unsigned bit_of(Pipe pipe) { return 1U << static_cast<int>(pipe); }
constexpr unsigned all_pipes = (1U << pipe_count) - 1;
constexpr int flag_number(Pipe from, Pipe to) { return static_cast<int>(from) * pipe_count + static_cast<int>(to); }

std::vector<Step> cure_for(const Race& race) {
  const auto [first, second] = std::minmax(race.earlier.pipe, race.later.pipe);
  if (first == second) return {PipeBarrier{first}};
  return {SetFlag{first, second}, WaitFlag{first, second}, SetFlag{second, first}, WaitFlag{second, first}};
}

/// What may still be running at a point of the program.
struct Unfinished {
  struct Entry {
    Use use;
    int store = -1;           ///< the step, for a write to global memory
    bool other_copy = false;  ///< of a doubled tile
    auto operator<=>(const Entry&) const = default;
  };
  struct Knowledge {
    unsigned pipes = 0;  ///< that know it to have finished
    unsigned flags = 0;  ///< that will tell so
    bool operator==(const Knowledge&) const = default;
  };

  std::map<Entry, Knowledge> entries;
  unsigned raised = 0;

  bool operator==(const Unfinished&) const = default;

  /// Covers another way of getting here too.
  void include(const Unfinished& other) {
    require(raised == other.raised, "a loop leaves a flag other than it found it");
    for (const auto& [entry, known] : other.entries) {
      Knowledge& own = entries.try_emplace(entry, known).first->second;
      own = {own.pipes & known.pipes, own.flags & known.flags};
    }
  }
};

class RaceFinder {
 public:
  explicit RaceFinder(const TileProgram& program) : program_(program), found_(program.steps.size()) {}

  std::vector<Race> find() && {
    run(0, length(program_.steps));
    require(now_.raised == 0, "a flag is set and never waited for");
    std::vector<Race> races;
    for (const std::vector<Race>& at_step : found_) races.insert(races.end(), at_step.begin(), at_step.end());
    return races;
  }

 private:
  void run(int first, int end) {
    for (int k = first; k < end; ++k) {
      if (const auto* loop = std::get_if<Loop>(&program_.steps[k])) {
        const int last = end_of_loop(program_.steps, k);
        for (Unfinished before = now_;; before = now_) {
          take_turns(loop->number);
          run(k + 1, last);
          now_.include(before);
          if (now_ == before) break;
        }
        k = last;
      } else {
        perform(k);
      }
    }
  }

  void take_turns(int loop) {
    for (const auto& [old, known] : std::exchange(now_.entries, {})) {
      Unfinished::Entry entry = old;
      entry.other_copy ^= entry.use.of == Use::Of::tile && program_.tiles[entry.use.id].doubled_in == loop;
      now_.entries.emplace(entry, known);
    }
  }

  void perform(int step) {
    const auto cure = [&](const Race& race) {
      for (const Step& added : cure_for(race)) signal(added);
    };
    std::ranges::for_each(found_[step], cure);
    signal(program_.steps[step]);
    const std::vector<Use> uses = uses_of(program_.steps[step]);
    // Meeting another pipe also finishes a pipe's own work, so that comes first.
    for (const bool own_pipe : {false, true}) {
      for (const Use& use : uses) {
        while (const std::optional<Use> earlier = conflict(use, step, own_pipe))
          cure(found_[step].emplace_back(Race{step, *earlier, use}));
      }
    }
    for (const Use& use : uses) start({use, use.of == Use::Of::buffer && use.writes ? step : -1});
  }

  /// The scalar unit finishes each instruction before its next.
  void start(const Unfinished::Entry& entry) { now_.entries[entry] = {bit_of(entry.use.pipe) & bit_of(Pipe::scalar)}; }

  [[nodiscard]] std::optional<Use> conflict(const Use& use, int step, bool own_pipe) const {
    for (const auto& [entry, known] : now_.entries) {
      const Use& earlier = entry.use;
      if ((known.pipes & bit_of(use.pipe)) != 0 || (earlier.pipe == use.pipe) != own_pipe) continue;
      if (earlier.of != use.of || !(earlier.writes || use.writes)) continue;
      // The iterations of one store write different places, or may land in any order.
      if (use.of == Use::Of::buffer ? earlier.id == use.id && entry.store != step : overlap(entry, use.id))
        return earlier;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool overlap(const Unfinished::Entry& entry, TileId id) const {
    const Tile& a = program_.tiles[entry.use.id];
    const Tile& b = program_.tiles[id];
    return entry.use.id == id ? !entry.other_copy : a.address < b.end() && b.address < a.end();
  }

  void signal(const Step& step) {
    if (const auto* set = std::get_if<SetFlag>(&step)) set_flag(set->from, set->to);
    if (const auto* wait = std::get_if<WaitFlag>(&step)) wait_flag(wait->from, wait->to);
    if (const auto* barrier = std::get_if<PipeBarrier>(&step)) {
      for (auto& [entry, known] : now_.entries) known.pipes |= bit_of(entry.use.pipe) & bit_of(barrier->pipe);
    }
    std::erase_if(now_.entries, [](const auto& entry) { return entry.second.pipes == all_pipes; });
  }

  void set_flag(Pipe from, Pipe to) {
    const int flag = flag_number(from, to);
    const auto last_wait = now_.entries.find({{Use::Of::flag, flag, to}});
    require((now_.raised >> flag & 1U) == 0 &&
                (last_wait == now_.entries.end() || (last_wait->second.pipes & bit_of(from)) != 0),
            "a flag may be set again before it has been waited for");
    now_.raised |= 1U << flag;
    for (auto& [entry, known] : now_.entries) {
      if (entry.use.pipe == from || (known.pipes & bit_of(from)) != 0) known.flags |= 1U << flag;
    }
  }

  void wait_flag(Pipe from, Pipe to) {
    const int flag = flag_number(from, to);
    require((now_.raised >> flag & 1U) != 0, "a pipe waits for a flag that is not set");
    now_.raised &= ~(1U << flag);
    for (auto& [entry, known] : now_.entries) {
      if ((known.flags >> flag & 1U) != 0) known = {known.pipes | bit_of(to), known.flags & ~(1U << flag)};
    }
    start({{Use::Of::flag, flag, to}});
  }

  const TileProgram& program_;
  std::vector<std::vector<Race>> found_;  ///< by step
  Unfinished now_;
};

}  // namespace

std::vector<Race> find_races(const TileProgram& program) { return RaceFinder(program).find(); }

void synchronize(TileProgram& program) {
  const std::vector<Race> races = find_races(program);
  auto race = races.begin();
  std::vector<Step> steps;
  for (int k = 0; k < length(program.steps); ++k) {
    for (; race != races.end() && race->step == k; ++race) std::ranges::copy(cure_for(*race), back_inserter(steps));
    steps.push_back(std::move(program.steps[k]));
  }
  program.steps = std::move(steps);
}

}  // namespace axfuse::ascend
