#include "kernel/kernels.h"

#include <fmt/ranges.h>

#include <set>

#include "ir/support.h"
#include "kernel/functions.h"
#include "kernel/math.h"
#include "kernel/rounding.h"

namespace axfuse {
namespace {

std::string listing_of(const SweepDraft& draft) {
  const auto cut_text = [](const TiledAxis& axis) {
    return fmt::format("{} by {}", axis.extent.text(), axis.tile.text());
  };
  std::string listing = fmt::format("tiles: [{}]", fmt::join(transformed(draft.sweep.axes, cut_text), ", "));
  if (draft.sweep.copies != 1) listing += fmt::format(", copies: {}", draft.sweep.copies.text());
  if (!draft.sweep.routes.empty()) listing += ", routed";
  for (const auto& [buffer, offset] : draft.scratch) listing += fmt::format(", b{} in scratch", buffer);
  for (const TileNest& nest : draft.nests) listing += "\n" + text(nest.nest);
  return listing + "\n";
}

PlannedKernel assemble(std::vector<SweepDraft> drafts, const Graph& graph) {
  PlannedKernel planned;
  Kernel kernel;
  std::set<int> origins;
  std::set<BufferId> buffers;
  for (SweepDraft& draft : drafts) {
    planned.listing += listing_of(draft);
    for (const TileNest& nest : draft.nests) origins.insert(nest.nest.origins.begin(), nest.nest.origins.end());
    for (const Route& route : draft.sweep.routes) buffers.insert({route.indices, route.positions});
    buffers.insert(draft.sweep.arguments.buffers.begin(), draft.sweep.arguments.buffers.end());
    kernel.phases[draft.phase].push_back(std::move(draft.sweep));
  }
  planned.buffers.assign(buffers.lower_bound(0), buffers.end());
  planned.operators = operators_of(origins, graph);
  kernel.name = planned.name = kernel_name(planned.operators, planned.listing);
  planned.kernel = std::move(kernel);
  return planned;
}

}  // namespace

Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops) {
  const TileSymbols symbols{graph.symbol_count};
  const auto scratch = find_scratch(partition, loops.buffers);
  Schedule result;
  std::vector<std::variant<std::vector<SweepDraft>, HostCall>> steps;
  int open_since = -1;  // the first step of the partition in the kernel that is being filled
  for (int k = 0; k < length(partition.steps); ++k) {
    const Partition::Step& step = partition.steps[k];
    if (const auto* group = std::get_if<Group>(&step.action)) {
      if (open_since < 0 || std::ranges::any_of(step.after, [&](int earlier) { return earlier >= open_since; })) {
        steps.emplace_back(std::vector<SweepDraft>{});
        open_since = k;
      }
      std::ranges::move(draft_sweeps(*group, scratch[k], symbols, loops),
                        std::back_inserter(std::get<0>(steps.back())));
    } else if (const auto* call = std::get_if<HostCall>(&step.action)) {
      steps.emplace_back(*call);
      open_since = -1;
    }
    result.step_of.push_back(length(steps) - 1);
  }

  std::vector<SweepDraft*> drafts;
  for (auto& step : steps) {
    if (auto* kernel = std::get_if<0>(&step)) {
      for (SweepDraft& draft : *kernel) drafts.push_back(&draft);
    }
  }
  result.functions = transformed(extract_functions(drafts, symbols),
                                 [](const Nest& nest) { return inline_math(shorten_roundings(nest)); });
  for (auto& step : steps) {
    std::visit(Overloaded{[&](HostCall call) { result.steps.emplace_back(call); },
                          [&](std::vector<SweepDraft>& kernel) {
                            result.steps.emplace_back(assemble(std::move(kernel), graph));
                          }},
               step);
  }
  return result;
}

}  // namespace axfuse
