#include "target/cuda/launches.h"

#include "ir/support.h"
#include "kernel/packing.h"
#include "target/cuda/chains.h"
#include "target/cuda/launcher.h"

namespace axfuse::cuda {
namespace {

/// A kernel's parameter may have 4,095 numbers.
constexpr size_t argument_limit = 1536;
/// Distinct code in one kernel. More compiles faster as several, side by side.
constexpr size_t code_limit = 96 * 1024;

/// A part that could do with smaller blocks loses little in blocks up to this size.
constexpr int shared_block_limit = 256;

class CudaLaunches {
 public:
  using Code = PartCode;
  using Entry = std::pair<Part, Code>;
  using Draft = std::vector<Entry>;

  CudaLaunches(const Graph& graph, Loops& loops, const Gpu& gpu) : graph_(graph), loops_(loops), gpu_(gpu) {}

  [[nodiscard]] PartSequence parts_for(const Member& member) const {
    return cuda::parts_for(member, ordered(), loops_);
  }
  [[nodiscard]] bool ordered() const { return gpu_.settings().ordered; }
  [[nodiscard]] Code code_of(const Part& part, int block = 0) const {
    return emit(part, loops_.failures, features(true), block);
  }

  /// All parts of a launch have blocks of one size.
  [[nodiscard]] bool make_room(Draft& draft, Entry& added) const {
    if (!has_room(draft, added.second)) return false;
    const int present = draft.front().second.threads;
    const int wanted = added.second.threads;
    if (present == wanted) return true;
    const auto adapts_to = [](int block) {
      return [block](const Entry& entry) {
        return is_brief(entry.first) || (block >= entry.second.threads && block <= shared_block_limit);
      };
    };
    if (adapts_to(present)(added)) {
      added.second = code_of(added.first, present);
      return true;
    }
    if (!std::ranges::all_of(draft, adapts_to(wanted))) return false;
    for (auto& [part, code] : draft) code = code_of(part, wanted);
    return true;
  }

  Chaining chain(Draft& draft, const Part& part) const {
    const auto is_needed = [&](const Entry& entry) { return conflict(entry.first, part); };
    std::vector<const Part*> parts;
    for (const Entry& entry : draft) {
      if (is_needed(entry)) parts.push_back(&entry.first);
    }
    if (parts.empty()) return Chaining::needless;
    parts.push_back(&part);
    std::optional<Part> all = chained(parts);
    if (!all) return Chaining::refused;
    const bool is_alone = std::ranges::all_of(draft, is_needed);
    Code code = code_of(*all, is_alone ? 0 : draft.front().second.threads);
    if (!has_room(draft, code)) return Chaining::refused;
    std::erase_if(draft, is_needed);
    draft.emplace_back(std::move(*all), std::move(code));
    return Chaining::done;
  }

  PlannedKernel finish(const Draft& draft) {
    Source aligned = assemble(transformed(draft, [](const auto& entry) { return entry.second; }));
    Source general = assemble(transformed(draft, [&](const auto& entry) {
      return emit(entry.first, loops_.failures, features(false), aligned.threads);
    }));
    std::set<BufferId> buffers;
    for (const Source* source : {&aligned, &general}) {
      for (const LaunchArgument& argument : source->arguments) buffers.insert(argument.buffer);
    }
    PlannedKernel planned = describe_launch(draft, buffers, aligned.functions, graph_);
    const auto launcher =
        std::make_shared<Launcher>(gpu_, planned.name, guards_of_launch(draft), std::move(aligned), std::move(general));
    sources.push_back(launcher->usual_source());
    planned.kernel = launcher;
    return planned;
  }

  std::vector<std::string> sources;

 private:
  [[nodiscard]] static bool has_room(const Draft& draft, const Code& added) {
    size_t arguments = added.arguments.size();
    std::set<std::string_view> bodies;
    size_t code_size = 0;
    for (const auto& [part, code] : draft) {
      arguments += code.arguments.size() + 2;
      if (bodies.insert(code.body).second) code_size += code.body.size();
    }
    return arguments < argument_limit && (bodies.contains(added.body) || code_size + added.body.size() < code_limit);
  }

  [[nodiscard]] Features features(bool aligned) const { return {aligned, gpu_.settings().architecture >= 90}; }

  const Graph& graph_;
  Loops& loops_;
  const Gpu& gpu_;
};

}  // namespace

Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops, const Gpu& gpu) {
  CudaLaunches launches(graph, loops, gpu);
  Schedule result = LaunchPacker(loops, launches).run(partition);
  gpu.prepare(launches.sources);
  return result;
}

}  // namespace axfuse::cuda
