#include "trace/analysis/recording.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "trace/analysis/operators.h"
#include "trace/link.h"

namespace axfuse::trace {
namespace {

Detail detail_of_launch(const LoggedLaunch& launch, Texts& texts) {
  const auto list = [&](const auto& items) { return texts.add(fmt::format("{}", fmt::join(items, ";"))); };
  const auto shapes_and_types = [&](const std::vector<LoggedLaunch::Tensor>& tensors) {
    std::vector<std::string> shapes;
    std::vector<std::string> types;
    for (const auto& [type, shape] : tensors) {
      shapes.push_back(fmt::format("{}", fmt::join(shape, ",")));
      types.push_back(type);
    }
    return std::pair(list(shapes), list(types));
  };
  Detail detail{.core = texts.add("fused"),
                .operators = list(launch.operators),
                .locations = list(launch.locations),
                .bytes = launch.bytes,
                .operations = launch.operations};
  std::tie(detail.input_shapes, detail.input_types) = shapes_and_types(launch.reads);
  std::tie(detail.output_shapes, detail.output_types) = shapes_and_types(launch.writes);
  return detail;
}

/// The ranges of one name on one thread are in the order of their launches.
void attach_launches(Trace& trace, const std::vector<LoggedLaunch>& launches) {
  std::map<std::pair<int64_t, Text>, std::deque<const LoggedLaunch*>> waiting;
  for (const LoggedLaunch& launch : launches) waiting[{launch.thread, trace.texts.add(launch.name)}].push_back(&launch);
  std::map<std::tuple<Text, Text, Text, Text, double, double>, int> known;
  for (Event& range : trace.host_ranges) {
    const auto queue = waiting.find({trace.tracks[range.track].thread_id, range.name});
    if (queue == waiting.end() || queue->second.empty()) continue;
    const Detail detail = detail_of_launch(*queue->second.front(), trace.texts);
    queue->second.pop_front();
    const auto [entry, added] = known.try_emplace(
        {range.name, detail.locations, detail.input_shapes, detail.output_shapes, detail.bytes, detail.operations},
        none);
    if (added) entry->second = trace.add(detail);
    range.detail = entry->second;
  }
}

/// Whether each range is part of a compiled function's forward or backward pass.
std::vector<bool> compiled_ranges(const Trace& trace) {
  std::vector<bool> compiled;
  for (const Event& range : trace.host_ranges) {
    const std::string& name = trace.texts[range.name];
    compiled.push_back((range.range != none && compiled[range.range]) || name.starts_with("Torch-Compiled Region") ||
                       name.starts_with("CompiledFunction"));
  }
  return compiled;
}

/// Each thread gets a track of kernels, as a device has streams.
void add_host_kernels(Trace& trace) {
  const std::vector<bool> compiled = compiled_ranges(trace);
  std::map<int, int> kernel_tracks;
  std::map<std::pair<int, Text>, int> details;
  for (const int position : working_ranges(trace)) {
    const Event& range = trace.host_ranges[position];
    const auto [track, new_track] = kernel_tracks.try_emplace(range.track, none);
    if (new_track) {
      const Track& host = trace.tracks[range.track];
      track->second = trace.add(Track{"CPU kernels", host.thread, none, host.thread_id, host.rank});
    }
    const bool fused = is_fused_launch(trace.texts[range.name]);
    const Text core = trace.texts.add(fused ? "fused" : compiled[position] ? "fallback" : "eager");
    const auto [detail, new_detail] = details.try_emplace({range.detail, core}, none);
    if (new_detail) {
      detail->second = trace.add(trace.detail_of(range));
      trace.details.back().core = core;
    }
    trace.kernels.push_back({.start = range.start,
                             .duration = range.duration,
                             .name = range.name,
                             .track = track->second,
                             .detail = detail->second,
                             .range = position});
  }
}

}  // namespace

void complete_recording(Trace& trace, const std::vector<LoggedLaunch>& launches, Peaks peaks) {
  trace.format = "axfuse";
  attach_launches(trace, launches);
  // Where a device does the work, host operators only launch it, and the host's peaks say nothing of it.
  if (!trace.kernels.empty()) return inherit_details(trace);
  trace.peaks = std::move(peaks);
  add_host_kernels(trace);
}

}  // namespace axfuse::trace
