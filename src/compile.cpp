#include "compile.h"

#include "fuse/partition.h"
#include "ir/print.h"
#include "kernel/kernels.h"
#include "link.h"
#include "simplify/simplify.h"

namespace axfuse {
namespace {

Explanation explain(const Graph& graph, const Partition& groups, const Schedule& plan) {
  Explanation explanation{text(graph)};
  for (const auto& step : plan.steps) {
    if (const auto* planned = std::get_if<PlannedKernel>(&step)) {
      explanation.kernels.push_back({planned->kernel.name, planned->operators, planned->listing});
    } else {
      explanation.host_calls.push_back(graph[std::get<HostCall>(step).node].as<External>()->call);
    }
  }
  const auto name = [&](int group) { return std::get<PlannedKernel>(plan.steps[plan.step_of[group]]).kernel.name; };
  for (const auto& [producer, consumer, reason] : groups.refusals) {
    explanation.refusals.push_back({name(producer), name(consumer), reason});
  }
  return explanation;
}

}  // namespace

Compiled compile(const Graph& source, cpu::Jit& jit) {
  const Graph graph = simplify(source);
  Loops loops = build_loops(graph);
  const Partition groups = partition(loops);
  const Schedule plan = schedule(groups, graph, loops);
  Program program = link(plan, graph, loops);
  for (cpu::LoadedFunction& loaded : jit.load(plan.functions)) {
    program.functions.push_back(loaded.function);
    program.code.push_back(std::move(loaded.code));
  }
  return {std::move(program), explain(graph, groups, plan)};
}

}  // namespace axfuse
