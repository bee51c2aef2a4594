#include "kernel/schedule.h"

#include <fmt/ranges.h>

#include <cctype>

#include "ir/support.h"

namespace axfuse {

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

std::vector<std::string> operators_of(const std::set<int>& origins, const Graph& graph) {
  std::vector<std::string> operators;
  for (const int origin : origins) {
    std::string name = graph.origins[origin].op;
    name.erase(0, name.find_first_not_of('_')).erase(name.find_last_not_of('_') + 1);
    if (!name.empty()) add_unique(operators, name);
  }
  return operators;
}

std::string kernel_name(const std::vector<std::string>& operators, const std::string& code) {
  constexpr size_t operators_in_name = 6;
  const auto named = std::span(operators).first(std::min(operators.size(), operators_in_name));
  std::string name =
      fmt::format("autofused_{}_{:06x}", fmt::join(named, "_"), std::hash<std::string>()(code) & 0xffffff);
  std::ranges::replace_if(name, [](unsigned char letter) { return letter > 127 || std::isalnum(letter) == 0; }, '_');
  return name;
}

}  // namespace axfuse
