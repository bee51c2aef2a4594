#pragma once

#include <map>
#include <optional>
#include <vector>

#include "trace/analysis/usage.h"
#include "trace/model.h"

namespace axfuse::trace {

/// The events of one name.
struct Statistic {
  /// It stands for the others where they differ, as in their shapes.
  Event longest;
  int64_t count = 0;
  int64_t total = 0;
  int64_t shortest = 0;
  /// For host ranges, the total without that of the ranges inside.
  int64_t self = 0;
  /// Over the events whose work is known, which take `known_time`.
  double bytes = 0;
  double operations = 0;
  int64_t known_time = 0;
  // Means weighted by time.
  std::optional<Usage> usage;
  std::map<Text, double> counters;

  [[nodiscard]] double mean() const { return static_cast<double>(total) / static_cast<double>(count); }
  /// Empty if the usage is unknown.
  [[nodiscard]] std::string_view bound() const { return usage ? verdict(*usage, mean()) : ""; }
};

/// The largest total comes first.
[[nodiscard]] std::vector<Statistic> statistics(const Trace& trace, const std::vector<Event>& events);

[[nodiscard]] int64_t total_time(const std::vector<Event>& events);

/// `part / whole`, and zero of nothing.
inline double share(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// The time in which at least one kernel ran on some device.
[[nodiscard]] int64_t busy_time(const Trace& trace);

struct RankTotal {
  int64_t count = 0;
  int64_t total = 0;
};

/// Of the kernels on each rank that the trace knows.
[[nodiscard]] std::map<int, RankTotal> rank_totals(const Trace& trace);

}  // namespace axfuse::trace
