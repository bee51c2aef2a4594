#include "trace/output/members.h"

#include <fmt/format.h>

#include "trace/analysis/operators.h"
#include "trace/analysis/summary.h"

namespace axfuse::trace {
namespace {

void write_statistic(JsonWriter& json, const Trace& trace, const Statistic& statistic) {
  json.field("name", trace.texts[statistic.longest.name]);
  json.field("count", statistic.count);
  json.field("total_ns", statistic.total);
  json.field("mean_ns", statistic.mean());
  json.field("min_ns", statistic.shortest);
  json.field("max_ns", statistic.longest.duration);
}

void write_work(JsonWriter& json, const Trace& trace, const std::vector<Event>& work) {
  const int64_t total = total_time(work);
  json.objects(statistics(trace, work), [&](const Statistic& statistic) {
    const Event& longest = statistic.longest;
    write_statistic(json, trace, statistic);
    json.field("share", share(statistic.total, total));
    write_detail_texts(json, trace, trace.detail_of(longest));
    if (longest.range != none && trace.host_ranges[longest.range].name != longest.name) {
      json.field("host_range", trace.texts[trace.host_ranges[longest.range].name]);
    }
    if (statistic.known_time > 0) {
      const double seconds = static_cast<double>(statistic.known_time) * 1e-9;
      json.field("bytes", statistic.bytes);
      json.field("operations", statistic.operations);
      json.field("bytes_per_second", statistic.bytes / seconds);
      json.field("operations_per_second", statistic.operations / seconds);
    }
    if (statistic.usage) write_usage(json, *statistic.usage, statistic.mean());
    if (statistic.counters.empty()) return;
    json.key("counters").object([&] {
      for (const auto& [name, value] : statistic.counters) json.field(trace.texts[name], value);
    });
  });
}

}  // namespace

void write_detail_texts(JsonWriter& json, const Trace& trace, const Detail& detail) {
  for (const DetailText& text : detail_texts) {
    if (detail.*text.member != Text::empty) json.field(text.key, trace.texts[detail.*text.member]);
  }
}

void write_usage(JsonWriter& json, const Usage& usage, double nanoseconds) {
  json.field("memory_share", usage.memory);
  json.field("compute_share", usage.compute);
  json.field("bound", verdict(usage, nanoseconds));
}

void write_peaks(JsonWriter& json, const Trace& trace) {
  if (trace.peaks.bandwidths.empty()) return;
  json.key("peaks").object([&] {
    json.field("operations_per_second", trace.peaks.operations_per_second);
    json.key("bytes_per_second").object([&] {
      for (const auto& [bytes, rate] : trace.peaks.bandwidths) json.field(fmt::to_string(bytes), rate);
    });
  });
}

void write_summary_members(JsonWriter& json, const Trace& trace) {
  const auto [first, last] = extent(trace);
  json.field("format", trace.format);
  json.key("files").array([&] {
    for (const std::string& file : trace.files) json.value(as_utf8(file));
  });
  json.field("kernel_count", int64_t{std::ssize(trace.kernels)});
  json.field("kernel_total_ns", total_time(trace.kernels));
  json.field("host_range_count", int64_t{std::ssize(trace.host_ranges)});
  json.field("unpaired_marker_count", trace.unpaired_markers);
  json.field("span_ns", last - first);
  json.field("busy_ns", busy_time(trace));
  json.key("notes").values(trace.notes);
  write_peaks(json, trace);
  json.key("ranks").objects(rank_totals(trace), [&](const auto& entry) {
    json.field("rank", entry.first);
    json.field("kernel_count", entry.second.count);
    json.field("kernel_total_ns", entry.second.total);
  });
  write_work(json.key("kernels"), trace, trace.kernels);
  if (trace.kernels.empty()) write_work(json.key("host_operators"), trace, work_of(trace));
  json.key("host_ranges").objects(statistics(trace, trace.host_ranges), [&](const Statistic& statistic) {
    write_statistic(json, trace, statistic);
    json.field("self_ns", statistic.self);
  });
  json.key("other_events").objects(statistics(trace, trace.others), [&](const Statistic& statistic) {
    write_statistic(json, trace, statistic);
    json.field("category", trace.texts[statistic.longest.category]);
  });
}

}  // namespace axfuse::trace
