#include "target/ascend/launches.h"

#include "ir/support.h"
#include "kernel/packing.h"
#include "target/ascend/emit.h"
#include "target/ascend/translate.h"

namespace axfuse::ascend {
namespace {

/// Of one launch, which keeps them within 2 KB.
constexpr size_t argument_limit = 256;

class Launcher final : public DeviceKernel {
 public:
  Launcher(std::string name, std::vector<EmptyAxisGuard> guards, std::vector<LaunchArgument> arguments, int blocks)
      : DeviceKernel(std::move(name), std::move(guards)), arguments_(std::move(arguments)), blocks_(blocks) {}

  void find_in(const SharedLibrary& library, const std::string& symbol) { library.find(entry_, symbol.c_str()); }

  [[nodiscard]] Report launch(std::span<const int64_t> symbols, std::span<void* const> addresses,
                              void* stream) const override {
    const auto given =
        transformed(arguments_, [&](const LaunchArgument& argument) { return argument.evaluate(symbols, addresses); });
    std::array<int64_t, 2> report = {Report::none, 0};
    entry_(blocks_, stream, given.data(), report.data());
    return {report[0], report[1]};
  }

 private:
  std::vector<LaunchArgument> arguments_;
  int blocks_;
  void (*entry_)(int blocks, void* stream, const int64_t* arguments, int64_t* report) = nullptr;
};

class AscendLaunches {
 public:
  using Draft = std::vector<std::pair<Part, TileProgram>>;

  AscendLaunches(const Graph& graph, Loops& loops, const Npu& npu) : graph_(graph), loops_(loops), npu_(npu) {}

  [[nodiscard]] PartSequence parts_for(const Member& member) const {
    return ascend::parts_for(member, ordered(), loops_);
  }
  [[nodiscard]] bool ordered() const { return npu_.settings().ordered; }
  [[nodiscard]] static TileProgram code_of(const Part& part) { return translate(part); }
  static Chaining chain(const Draft&, const Part&) { return Chaining::refused; }

  [[nodiscard]] static bool make_room(const Draft& draft, const Draft::value_type& added) {
    size_t arguments = added.second.parameters.size();
    for (const auto& [part, program] : draft) arguments += program.parameters.size();
    return arguments <= argument_limit;
  }

  PlannedKernel finish(const Draft& draft) {
    const KernelSource source(transformed(draft, [](const auto& entry) { return &entry.second; }));
    std::set<BufferId> buffers;
    for (const LaunchArgument& argument : source.arguments()) buffers.insert(argument.buffer);
    PlannedKernel planned = describe_launch(draft, buffers, source.functions(), graph_);
    // Equal layers give equal sources, which the library holds once.
    const auto [entry, is_new] = symbols_.try_emplace(planned.name + source.key());
    if (is_new) {
      entry->second = fmt::format("{}_{}", planned.name, symbols_.size());
      library_source_ += source.text(entry->second);
    }
    const auto launcher =
        std::make_shared<Launcher>(planned.name, guards_of_launch(draft), source.arguments(), npu_.settings().blocks);
    launchers_.emplace_back(launcher, entry->second);
    planned.kernel = launcher;
    return planned;
  }

  void load() const {
    if (launchers_.empty()) return;
    const SharedLibrary library = npu_.load(library_source_);
    for (const auto& [launcher, symbol] : launchers_) launcher->find_in(library, symbol);
  }

 private:
  const Graph& graph_;
  Loops& loops_;
  const Npu& npu_;
  std::map<std::string, std::string> symbols_;  ///< by source
  std::string library_source_;
  std::vector<std::pair<std::shared_ptr<Launcher>, std::string>> launchers_;
};

}  // namespace

Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops, const Npu& npu) {
  AscendLaunches launches(graph, loops, npu);
  Schedule result = LaunchPacker(loops, launches).run(partition);
  launches.load();
  return result;
}

}  // namespace axfuse::ascend
