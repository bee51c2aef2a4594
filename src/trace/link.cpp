#include "trace/link.h"

#include <algorithm>
#include <span>

namespace axfuse::trace {
namespace {

/// A stable merge sort that moves only what is out of place. Profilers write events nearly in order, so it takes a
/// fraction of `std::stable_sort`'s time, and next to no memory.
void sort_by_start(std::span<Event> events) {
  constexpr size_t few = 16;
  const auto earlier = [](const Event& a, const Event& b) { return starts_before(a, b); };
  if (events.size() <= few) {
    for (size_t next = 1; next < events.size(); ++next) {
      for (size_t k = next; k > 0 && earlier(events[k], events[k - 1]); --k) std::swap(events[k], events[k - 1]);
    }
    return;
  }
  const std::span left = events.first(events.size() / 2);
  const std::span right = events.subspan(left.size());
  sort_by_start(left);
  sort_by_start(right);
  if (!earlier(right.front(), left.back())) return;
  const auto middle = events.begin() + std::ssize(left);
  std::inplace_merge(std::upper_bound(events.begin(), middle, right.front(), earlier), middle,
                     std::lower_bound(middle, events.end(), left.back(), earlier), earlier);
}

/// Walks forward in time, and finds the range that started last among those around an event on its thread.
class RangeSweep {
 public:
  RangeSweep(const Trace& trace, const std::vector<Event>& ranges) : ranges_(ranges), open_(trace.tracks.size()) {}

  /// Opens the next range and returns its parent.
  int open_next() {
    const Event& range = ranges_[next_];
    std::vector<int>& open = open_[range.track];
    // Whatever lies in an older range that ends sooner lies in this one too. So ends fall from bottom to top.
    while (!open.empty() && ranges_[open.back()].end() < range.end()) open.pop_back();
    const int parent = open.empty() ? none : open.back();
    open.push_back(static_cast<int>(next_++));
    return parent;
  }

  /// Events must come in order of start.
  int around(const Event& event) {
    while (next_ < ranges_.size() && ranges_[next_].start <= event.start) open_next();
    const std::vector<int>& open = open_[event.track];
    const auto after =
        std::partition_point(open.begin(), open.end(), [&](int range) { return ranges_[range].end() >= event.end(); });
    return after == open.begin() ? none : *std::prev(after);
  }

 private:
  const std::vector<Event>& ranges_;
  std::vector<std::vector<int>> open_;
  size_t next_ = 0;
};

void link_by_correlation(Trace& trace) {
  // Of calls that share an id, the outermost comes first and stands for all.
  std::vector<std::pair<int64_t, int>> calls;
  calls.reserve(trace.calls.size());
  for (const Event& call : trace.calls) calls.emplace_back(call.correlation, calls.size());
  if (!std::ranges::is_sorted(calls)) std::ranges::sort(calls);
  for (auto* events : {&trace.kernels, &trace.others}) {
    for (Event& event : *events) {
      const auto found = std::lower_bound(calls.begin(), calls.end(), std::pair(event.correlation, 0));
      if (event.correlation != none && found != calls.end() && found->first == event.correlation)
        event.call = found->second;
      if (event.call != none) event.range = trace.calls[event.call].range;
    }
  }
}

/// Sets each kernel's `link` to the one of `targets` that is around its origin.
void link_to_origins(Trace& trace, std::vector<Origin> origins, const std::vector<Event>& targets, int Event::* link) {
  std::ranges::sort(origins, [](const Origin& a, const Origin& b) { return a.place.start < b.place.start; });
  RangeSweep sweep(trace, targets);
  std::map<std::pair<int64_t, int>, int> ranges;
  for (const Origin& origin : origins) ranges[{origin.kernel_start, origin.kernel_track}] = sweep.around(origin.place);
  for (Event& kernel : trace.kernels) {
    const auto found = ranges.find({kernel.start, kernel.track});
    if (found != ranges.end() && found->second != none) kernel.*link = found->second;
  }
}

}  // namespace

void link_events(Trace& trace, Origins origins) {
  for (auto* events : trace.lists()) sort_by_start(*events);
  RangeSweep parents(trace, trace.host_ranges);
  for (Event& range : trace.host_ranges) range.range = parents.open_next();

  RangeSweep sweep(trace, trace.host_ranges);
  for (Event& call : trace.calls) call.range = sweep.around(call);
  link_to_origins(trace, std::move(origins.in_calls), trace.calls, &Event::call);
  link_by_correlation(trace);
  link_to_origins(trace, std::move(origins.in_ranges), trace.host_ranges, &Event::range);
}

void inherit_details(Trace& trace) {
  std::vector<int> kernels_in(trace.host_ranges.size());
  for (const Event& kernel : trace.kernels) {
    if (kernel.range != none) ++kernels_in[kernel.range];
  }
  for (Event& kernel : trace.kernels) {
    if (kernel.detail != none || kernel.range == none || kernels_in[kernel.range] != 1) continue;
    kernel.detail = trace.host_ranges[kernel.range].detail;
  }
}

}  // namespace axfuse::trace
