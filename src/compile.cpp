#include "compile.h"

#include "fuse/partition.h"
#include "kernel/kernels.h"
#include "link.h"
#include "simplify/simplify.h"
#include "target/cuda/launches.h"

namespace axfuse {

Compiled compile(const Graph& source, Target target) {
  const auto* gpu = std::get_if<cuda::Gpu>(&target);
  const Graph graph = simplify(source);
  Loops loops = build_loops(graph, gpu != nullptr ? cuda::costs : Costs{});
  const Partition groups = partition(loops);
  const Schedule plan = gpu != nullptr ? cuda::schedule(groups, graph, loops, *gpu) : schedule(groups, graph, loops);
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
