#include "compile.h"

#include "fuse/partition.h"
#include "ir/support.h"
#include "kernel/kernels.h"
#include "link.h"
#include "simplify/simplify.h"
#include "target/ascend/launches.h"
#include "target/cuda/launches.h"

namespace axfuse {
namespace {

Costs costs_of(const Target& target) {
  return std::visit(
      Overloaded{[](const cpu::Jit& jit) {
                   return Costs{.block_lanes = jit.machine().lanes(),
                                .streaming_traffic = jit.machine().streaming_traffic};
                 },
                 [](const cuda::Gpu&) { return cuda::costs; }, [](const ascend::Npu&) { return ascend::costs; }},
      target);
}

}  // namespace

Compiled compile(const Graph& source, Target target) {
  const Graph graph = simplify(source);
  Loops loops = build_loops(graph, costs_of(target));
  const Partition groups = partition(loops);
  const Schedule plan =
      std::visit(Overloaded{[&](const cpu::Jit&) { return schedule(groups, graph, loops); },
                            [&](const auto& device) { return schedule(groups, graph, loops, device); }},
                 target);
  Program program = link(plan, graph, loops);
  if (auto* jit = std::get_if<cpu::Jit>(&target)) {
    for (cpu::LoadedFunction& loaded : jit->load(plan.functions)) {
      program.functions.push_back(loaded.function);
      program.code.push_back(std::move(loaded.code));
    }
  }
  return {std::move(program), explain(graph, loops, groups, plan)};
}

}  // namespace axfuse
