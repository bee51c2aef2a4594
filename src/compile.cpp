#include "compile.h"

#include "fuse/partition.h"
#include "ir/print.h"
#include "kernel/kernels.h"
#include "link.h"
#include "simplify/simplify.h"
#include "target/cuda/launches.h"

namespace axfuse {
namespace {

Explanation explain(const Graph& graph, const Partition& groups, const Schedule& plan) {
  Explanation explanation{text(graph)};
  for (const auto& step : plan.steps) {
    if (const auto* planned = std::get_if<PlannedKernel>(&step)) {
      explanation.kernels.push_back({planned->name, planned->operators, planned->listing});
    } else {
      explanation.host_calls.push_back(graph[std::get<HostCall>(step).node].as<External>()->call);
    }
  }
  const auto name = [&](int group) { return std::get<PlannedKernel>(plan.steps[plan.step_of[group]]).name; };
  for (const auto& [producer, consumer, reason] : groups.refusals) {
    if (plan.step_of[producer] == plan.step_of[consumer]) continue;
    explanation.refusals.push_back({name(producer), name(consumer), reason});
  }
  return explanation;
}

}  // namespace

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
  return {std::move(program), explain(graph, groups, plan)};
}

}  // namespace axfuse
