#include "trace/output/lanes.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace axfuse::trace {
namespace {

/// The last lane takes whatever fits no other, which bounds the time for each event.
constexpr size_t most_lanes = 32;

void spread_over_lanes(int track, std::vector<Lane::Entry> entries, std::vector<Lane>& lanes) {
  std::ranges::stable_sort(
      entries, [](const Lane::Entry& a, const Lane::Entry& b) { return starts_before(*a.event, *b.event); });
  const size_t first = lanes.size();
  std::vector<std::vector<int64_t>> open_ends;
  for (Lane::Entry entry : entries) {
    for (size_t k = 0;; ++k) {
      if (k == open_ends.size()) {
        open_ends.emplace_back();
        lanes.push_back({track, static_cast<int>(k)});
      }
      std::vector<int64_t>& ends = open_ends[k];
      while (!ends.empty() && ends.back() <= entry.event->start) ends.pop_back();
      if (!ends.empty() && ends.back() < entry.event->end() && k + 1 < most_lanes) continue;
      entry.depth = static_cast<int>(ends.size());
      ends.push_back(entry.event->end());
      lanes[first + k].entries.push_back(entry);
      break;
    }
  }
}

std::vector<int> tracks_in_order(const Trace& trace) {
  std::set<int> kernel_tracks;
  for (const Event& kernel : trace.kernels) kernel_tracks.insert(kernel.track);
  std::set<std::string_view> devices;
  for (const int track : kernel_tracks) devices.insert(trace.tracks[track].process);
  const auto key = [&](int position) {
    const Track& track = trace.tracks[position];
    return std::tuple(track.rank, !devices.contains(track.process), track.process_id, std::string_view(track.process),
                      track.thread_id, position);
  };
  std::vector<int> order(trace.tracks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) { return key(a) < key(b); });
  return order;
}

}  // namespace

std::vector<Lane> lanes_of(const Trace& trace) {
  std::vector<std::vector<Lane::Entry>> entries(trace.tracks.size());
  for (int list = 0; list < std::ssize(trace.lists()); ++list) {
    for (const Event& event : *trace.lists()[list]) entries[event.track].push_back({&event, list});
  }
  std::vector<Lane> lanes;
  for (const int track : tracks_in_order(trace)) spread_over_lanes(track, std::move(entries[track]), lanes);
  return lanes;
}

}  // namespace axfuse::trace
