#include "kernel/kernels.h"

#include <fmt/ranges.h>

#include <set>

#include "ir/support.h"
#include "kernel/functions.h"
#include "kernel/math.h"

namespace axfuse {
namespace {

constexpr size_t operators_in_name = 6;

/// For each step of the partition, the private buffers that no other step touches.
std::vector<std::vector<BufferId>> find_scratch(const Partition& partition, const std::vector<Buffer>& buffers) {
  constexpr int unseen = -1;
  constexpr int several = -2;
  std::vector<int> owner(buffers.size(), unseen);
  for (int step = 0; step < length(partition.steps); ++step) {
    const auto* group = std::get_if<Group>(&partition.steps[step].action);
    if (group == nullptr) continue;
    for (const Member& member : group->members) {
      for (const Access& access : member.accesses) {
        // A value that is written and never read, as in an unused piece, need not line up with the tiles.
        const bool aligned =
            std::ranges::all_of(group->shared, [&](const Axis& axis) { return access.place_of(axis.id); });
        int& seen = owner[access.buffer];
        seen = aligned && (seen == unseen || seen == step) ? step : several;
      }
    }
  }
  std::vector<std::vector<BufferId>> scratch(partition.steps.size());
  for (BufferId buffer = 0; buffer < length(buffers); ++buffer) {
    if (owner[buffer] >= 0 && buffers[buffer].is_private()) scratch[owner[buffer]].push_back(buffer);
  }
  return scratch;
}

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
  std::set<int> origins;
  std::set<BufferId> buffers;
  for (SweepDraft& draft : drafts) {
    planned.listing += listing_of(draft);
    for (const TileNest& nest : draft.nests) origins.insert(nest.nest.origins.begin(), nest.nest.origins.end());
    for (const Route& route : draft.sweep.routes) buffers.insert({route.indices, route.positions});
    for (const NestCall& call : draft.sweep.calls) {
      for (const NestArgument& argument : call.arguments) buffers.insert(argument.buffer);
    }
    planned.kernel.phases[draft.phase].push_back(std::move(draft.sweep));
  }
  planned.buffers.assign(buffers.lower_bound(0), buffers.end());
  for (const int origin : origins) {
    std::string name = graph.origins[origin].op;
    name.erase(0, name.find_first_not_of('_')).erase(name.find_last_not_of('_') + 1);
    if (!name.empty()) add_unique(planned.operators, name);
  }
  const auto named = std::span(planned.operators).first(std::min(planned.operators.size(), operators_in_name));
  planned.kernel.name =
      fmt::format("autofused_{}_{:06x}", fmt::join(named, "_"), std::hash<std::string>()(planned.listing) & 0xffffff);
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
  result.functions = transformed(extract_functions(drafts, symbols), inline_math);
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
