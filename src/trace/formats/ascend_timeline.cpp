// The Ascend profiler's `trace_view.json` and `msprof_*.json`, which are Chrome traces.

#include <algorithm>

#include "trace/formats/ascend.h"

namespace axfuse::trace {
namespace {

/// The hardware's other tasks are copies, events and steps of communication.
bool is_kernel_task(std::string_view type) {
  constexpr std::string_view types[] = {"AI_CORE", "AI_VECTOR_CORE", "AI_CPU", "MIX_AIC",
                                        "MIX_AIV", "DSA_SQE",        "Other"};
  return type.starts_with("KERNEL_") || std::ranges::count(types, type) > 0;
}

}  // namespace

void adopt_kernel_details(Trace& timeline, const Trace& table) {
  // The two files round their times differently, so launches of one name are matched by their order.
  std::map<std::string_view, std::pair<std::vector<Event*>, std::vector<int>>> by_name;
  for (Event& kernel : timeline.kernels) by_name[timeline.texts[kernel.name]].first.push_back(&kernel);
  for (const Event& row : table.kernels) by_name[table.texts[row.name]].second.push_back(row.detail);
  for (const auto& [name, sides] : by_name) {
    const auto& [kernels, details] = sides;
    if (kernels.size() != details.size()) continue;
    for (size_t k = 0; k < kernels.size(); ++k) kernels[k]->detail = copy_detail(timeline, table, details[k]);
  }
}

bool sort_out_ascend_timeline(Trace& trace, const std::vector<std::string>& process_of_track) {
  constexpr std::string_view hardware = "Ascend Hardware";
  constexpr std::string_view runtime = "CANN";
  if (std::ranges::count(process_of_track, hardware) + std::ranges::count(process_of_track, runtime) == 0) return false;

  std::map<Text, int> detail_of_core;
  std::vector<Event> remaining;
  for (Event event : trace.others) {
    const std::string& process = process_of_track[event.track];
    if (process == hardware && is_kernel_task(trace.texts[event.category])) {
      const auto [entry, added] = detail_of_core.try_emplace(event.category, none);
      if (added) entry->second = trace.add(Detail{.core = event.category});
      event.detail = entry->second;
      trace.kernels.push_back(event);
    } else if (process == runtime) {
      trace.calls.push_back(event);
    } else {
      if (event.category == Text::empty) event.category = trace.texts.add(process);
      remaining.push_back(event);
    }
  }
  trace.others = std::move(remaining);
  return true;
}

}  // namespace axfuse::trace
