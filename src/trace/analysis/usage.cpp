#include "trace/analysis/usage.h"

#include <algorithm>
#include <cmath>

namespace axfuse::trace {
namespace {

/// By the ends of their names, after `aic_` or `aiv_`. MTE2 and MTE3 move data into and out of an Ascend core.
/// The last two come from axfuse's own table.
constexpr std::pair<std::string_view, double Usage::*> pipe_counters[] = {
    {"mte2_ratio", &Usage::memory},   {"mte3_ratio", &Usage::memory},    {"fixpipe_ratio", &Usage::memory},
    {"mac_ratio", &Usage::compute},   {"vec_ratio", &Usage::compute},    {"scalar_ratio", &Usage::scalar},
    {"memory_ratio", &Usage::memory}, {"compute_ratio", &Usage::compute}};

/// Between two measured sizes, the rate follows the logarithm of the size.
double peak_bandwidth(const Peaks& peaks, double bytes) {
  const auto above = peaks.bandwidths.lower_bound(bytes);
  if (above == peaks.bandwidths.begin()) return above->second;
  const auto below = std::prev(above);
  if (above == peaks.bandwidths.end()) return below->second;
  return std::lerp(below->second, above->second,
                   std::log(bytes / below->first) / std::log(above->first / below->first));
}

}  // namespace

std::optional<Usage> usage_of(const Trace& trace, const Event& event) {
  const Detail& detail = trace.detail_of(event);
  Usage usage;
  for (const Counter& counter : detail.counters) {
    for (const auto& [ending, pipe] : pipe_counters) {
      if (trace.texts[counter.name].ends_with(ending)) usage.*pipe = std::max(usage.*pipe, counter.value);
    }
  }
  // A task that ran on no AI core has only zeros.
  if (usage.memory + usage.compute + usage.scalar > 0) return usage;

  const Peaks& peaks = trace.peaks;
  if (peaks.bandwidths.empty() || peaks.operations_per_second <= 0 || detail.bytes <= 0 || event.duration == 0)
    return {};
  const double seconds = static_cast<double>(event.duration) * 1e-9;
  return Usage{.memory = detail.bytes / seconds / peak_bandwidth(peaks, detail.bytes),
               .compute = detail.operations / seconds / peaks.operations_per_second};
}

std::string_view verdict(const Usage& usage, double nanoseconds) {
  // Scattered loads or long dependencies can hold a pipe to a small part of its peak. Far below it, or in a short
  // kernel, the time goes to launching, waking threads and page faults.
  const double idle_share = nanoseconds < 50'000 ? 0.25 : 0.05;
  const double busiest = std::max(usage.memory, usage.compute);
  // Ascend's scalar pipe issues the others' instructions, so it is the limit only while they mostly wait.
  if (busiest < idle_share || (usage.scalar > busiest && busiest < 0.5)) return "overhead";
  return usage.memory >= usage.compute ? "memory" : "compute";
}

}  // namespace axfuse::trace
