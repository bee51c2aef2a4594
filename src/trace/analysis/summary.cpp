#include "trace/analysis/summary.h"

#include <algorithm>

#include "trace/limits.h"

namespace axfuse::trace {
namespace {

class WeightedMean {
 public:
  void add(double value, const Event& event) {
    const auto weight = static_cast<double>(std::max<int64_t>(event.duration, 1));
    weight_ += weight;
    mean_ += (value - mean_) * (weight / weight_);
  }

  [[nodiscard]] double mean() const { return mean_; }

 private:
  double mean_ = 0;
  double weight_ = 0;
};

class Tally {
 public:
  void add(const Trace& trace, const Event& event, int64_t inner_time) {
    Statistic& all = statistic_;
    if (all.count == 0 || event.duration > all.longest.duration) all.longest = event;
    if (all.count == 0 || event.duration < all.shortest) all.shortest = event.duration;
    ++all.count;
    all.total += event.duration;
    all.self += std::max<int64_t>(event.duration - inner_time, 0);
    if (event.detail == none) return;

    const Detail& detail = trace.details[event.detail];
    all.bytes += detail.bytes;
    all.operations += detail.operations;
    if (detail.bytes > 0) all.known_time += event.duration;
    for (const Counter& counter : detail.counters) counters_[counter.name].add(counter.value, event);
    if (const auto usage = usage_of(trace, event)) {
      memory_.add(usage->memory, event);
      compute_.add(usage->compute, event);
      scalar_.add(usage->scalar, event);
      all.usage = Usage{memory_.mean(), compute_.mean(), scalar_.mean()};
    }
  }

  Statistic result() && {
    for (const auto& [name, counter] : counters_) statistic_.counters[name] = counter.mean();
    return std::move(statistic_);
  }

 private:
  Statistic statistic_;
  WeightedMean memory_;
  WeightedMean compute_;
  WeightedMean scalar_;
  std::map<Text, WeightedMean> counters_;
};

}  // namespace

std::vector<Statistic> statistics(const Trace& trace, const std::vector<Event>& events) {
  std::vector<int64_t> inner_time;
  if (&events == &trace.host_ranges) {
    inner_time.resize(events.size());
    for (const Event& range : events) {
      if (range.range != none) inner_time[range.range] += range.duration;
    }
  }
  std::vector<int> tally_of_name(trace.texts.size(), none);
  std::vector<Tally> tallies;
  for (size_t k = 0; k < events.size(); ++k) {
    int& position = tally_of_name[static_cast<size_t>(events[k].name)];
    if (position == none) {
      position = static_cast<int>(tallies.size());
      tallies.emplace_back();
    }
    tallies[position].add(trace, events[k], inner_time.empty() ? 0 : inner_time[k]);
  }
  std::vector<Statistic> result;
  result.reserve(tallies.size());
  for (Tally& tally : tallies) result.push_back(std::move(tally).result());
  std::ranges::sort(result, [&](const Statistic& a, const Statistic& b) {
    return a.total != b.total ? a.total > b.total : trace.texts[a.longest.name] < trace.texts[b.longest.name];
  });
  return result;
}

int64_t total_time(const std::vector<Event>& events) {
  int64_t total = 0;
  for (const Event& event : events) total += event.duration;
  return total;
}

int64_t busy_time(const Trace& trace) {
  // Only the files of a folder are out of order.
  std::vector<Event> merged;
  if (!std::ranges::is_sorted(trace.kernels, {}, &Event::start)) {
    merged = trace.kernels;
    std::ranges::sort(merged, {}, &Event::start);
  }
  int64_t busy = 0;
  int64_t reached = -limits::time;
  for (const Event& kernel : merged.empty() ? trace.kernels : merged) {
    busy += std::max(kernel.end(), reached) - std::max(kernel.start, reached);
    reached = std::max(kernel.end(), reached);
  }
  return busy;
}

std::map<int, RankTotal> rank_totals(const Trace& trace) {
  std::map<int, RankTotal> totals;
  for (const Track& track : trace.tracks) totals.try_emplace(track.rank);
  for (const Event& kernel : trace.kernels) {
    RankTotal& rank = totals[trace.tracks[kernel.track].rank];
    ++rank.count;
    rank.total += kernel.duration;
  }
  totals.erase(none);
  return totals;
}

}  // namespace axfuse::trace
