#include "trace/analysis/diff.h"

#include <algorithm>

#include "trace/analysis/operators.h"
#include "trace/analysis/summary.h"
#include "trace/error.h"

namespace axfuse::trace {
namespace {

/// A fused kernel's name ends in a hash of its code, which is just what may have changed.
std::string_view lasting_name(std::string_view name) {
  constexpr size_t hash_digits = 6;
  const size_t cut = name.rfind('_');
  const bool has_hash = is_fused_launch(name) && name.size() - cut == 1 + hash_digits &&
                        name.find_first_not_of("0123456789abcdef", cut + 1) == std::string_view::npos;
  return has_hash ? name.substr(0, cut) : name;
}

}  // namespace

std::optional<double> Change::percent() const {
  if (before.total == 0 || after.count == 0) return {};
  // In this order a growth by exactly the threshold does not round to more.
  const double old_time = static_cast<double>(before.total) * static_cast<double>(after.count);
  const double new_time = static_cast<double>(after.total) * static_cast<double>(before.count);
  return 100 * (new_time - old_time) / old_time;
}

Difference difference(const Trace& before, const Trace& after) {
  Difference result;
  std::map<std::string_view, Change> changes;
  for (const auto& [trace, side] : {std::pair(&before, &Change::before), std::pair(&after, &Change::after)}) {
    const std::vector<Event> work = work_of(*trace);
    if (work.empty())
      refuse("{}: it has no kernels or operators to compare",
             trace->files.empty() ? "the recording" : trace->files.front());
    result.total.*side = {1, total_time(work)};
    for (const Statistic& statistic : statistics(*trace, work)) {
      Change::Side& sum = changes[lasting_name(trace->texts[statistic.longest.name])].*side;
      sum.count += statistic.count;
      sum.total += statistic.total;
    }
  }
  for (auto& [name, change] : changes) {
    change.name = name;
    result.kernels.push_back(change);
  }
  std::ranges::stable_sort(result.kernels, [](const Change& a, const Change& b) {
    return std::abs(a.after.total - a.before.total) > std::abs(b.after.total - b.before.total);
  });
  return result;
}

}  // namespace axfuse::trace
