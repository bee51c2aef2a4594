#include "trace/analysis/advice.h"
#include "trace/analysis/diff.h"
#include "trace/analysis/summary.h"
#include "trace/output/lanes.h"
#include "trace/output/members.h"
#include "trace/output/writers.h"

namespace axfuse::trace {
namespace {

void write_change(JsonWriter& json, const Change& change) {
  json.field("before_ns", change.before.total);
  json.field("after_ns", change.after.total);
  json.key("change_percent");
  if (const auto percent = change.percent()) return json.value(*percent);
  json.null();
}

/// The page draws a row of events that do not overlap for each depth of each lane.
std::vector<std::vector<const Event*>> rows_of(const Lane& lane) {
  std::vector<std::vector<const Event*>> rows;
  for (const Lane::Entry& entry : lane.entries) {
    if (entry.depth == std::ssize(rows)) rows.emplace_back();
    rows[entry.depth].push_back(entry.event);
  }
  return rows;
}

void write_timeline(JsonWriter& json, const Trace& trace) {
  const int64_t origin = extent(trace).first;
  std::vector<int> positions(trace.texts.size(), none);
  std::vector<std::string_view> names;
  // Three numbers an event: the time since the start of the one before, its duration, and its name's position.
  const auto write_row = [&](const std::vector<const Event*>& row) {
    int64_t last_start = origin;
    for (const Event* event : row) {
      int& position = positions[static_cast<size_t>(event->name)];
      if (position == none) {
        position = static_cast<int>(names.size());
        names.push_back(trace.texts[event->name]);
      }
      json.value(event->start - last_start);
      json.value(event->duration);
      json.value(position);
      last_start = event->start;
    }
  };
  json.key("lanes").objects(lanes_of(trace), [&](const Lane& lane) {
    const Track& track = trace.tracks[lane.track];
    json.field("rank", track.rank);
    json.field("process", track.process);
    json.field("thread", track.thread);
    json.key("rows").array([&] {
      for (const auto& row : rows_of(lane)) json.array([&] { write_row(row); });
    });
  });
  json.key("names").values(names);
}

void write_advice_members(JsonWriter& json, const Trace& trace) {
  const Advice advice = advise(trace);
  int64_t in_chains = 0;
  for (const Chain& chain : advice.chains) in_chains += chain.total;
  json.field("total_ns", advice.total);
  json.field("chain_total_ns", in_chains);
  json.field("share", share(in_chains, advice.total));
  json.key("chains").objects(advice.chains, [&](const Chain& chain) {
    json.key("operators").values(chain.operators);
    json.field("count", chain.count);
    json.field("total_ns", chain.total);
    json.field("share", share(chain.total, advice.total));
  });
}

}  // namespace

void write_summary(const Trace& trace, const Sink& sink) {
  JsonWriter json(sink);
  json.object([&] { write_summary_members(json, trace); });
}

void write_advice(const Trace& trace, const Sink& sink) {
  JsonWriter json(sink);
  json.object([&] { write_advice_members(json, trace); });
}

void write_difference(const Trace& before, const Trace& after, const Sink& sink) {
  const Difference changes = difference(before, after);
  JsonWriter json(sink);
  json.object([&] {
    write_change(json, changes.total);
    json.key("kernels").objects(changes.kernels, [&](const Change& change) {
      json.field("name", change.name);
      json.field("before_count", change.before.count);
      json.field("after_count", change.after.count);
      write_change(json, change);
    });
  });
}

void write_report_data(const Trace& trace, const Sink& sink) {
  JsonWriter json(sink);
  json.object([&] {
    json.key("summary").object([&] { write_summary_members(json, trace); });
    json.key("advice").object([&] { write_advice_members(json, trace); });
    json.key("timeline").object([&] { write_timeline(json, trace); });
  });
}

}  // namespace axfuse::trace
