#include "target/cuda/launches.h"

#include "ir/support.h"
#include "kernel/packing.h"
#include "target/cuda/launcher.h"

namespace axfuse::cuda {
namespace {

/// A kernel's parameter may have 4,095 numbers.
constexpr size_t argument_limit = 1536;
/// Distinct code in one kernel. More compiles faster as several, side by side.
constexpr size_t code_limit = 96 * 1024;

class CudaLaunches {
 public:
  using Code = PartCode;
  using Draft = std::vector<std::pair<Part, Code>>;

  CudaLaunches(const Graph& graph, Loops& loops, const Gpu& gpu) : graph_(graph), loops_(loops), gpu_(gpu) {}

  [[nodiscard]] PartSequence parts_for(const Member& member) const {
    return cuda::parts_for(member, ordered(), loops_);
  }
  [[nodiscard]] bool ordered() const { return gpu_.settings().ordered; }
  [[nodiscard]] Code code_of(const Part& part) const { return emit(part, loops_.failures, features(true)); }

  [[nodiscard]] static bool has_room(const Draft& draft, const Code& added) {
    size_t arguments = added.arguments.size();
    std::set<std::string_view> bodies;
    size_t code_size = 0;
    for (const auto& [part, code] : draft) {
      arguments += code.arguments.size() + 2;
      if (bodies.insert(code.body).second) code_size += code.body.size();
    }
    return added.threads == draft.front().second.threads && arguments < argument_limit &&
           (bodies.contains(added.body) || code_size + added.body.size() < code_limit);
  }

  bool chain(std::pair<Part, Code>& first, const Part& second) const {
    std::optional<Part> both = chained(first.first, second);
    if (!both) return false;
    first.second = emit(*both, loops_.failures, features(true), first.second.threads);
    first.first = std::move(*both);
    return true;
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
