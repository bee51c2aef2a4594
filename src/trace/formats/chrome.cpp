// Chrome's trace event JSON, as PyTorch's Kineto, the Ascend profiler and axfuse write it.

#include <filesystem>

#include "trace/error.h"
#include "trace/formats/ascend.h"
#include "trace/formats/chrome_details.h"
#include "trace/formats/formats.h"
#include "trace/input/decimal.h"

namespace axfuse::trace {
namespace {

std::vector<Event>& list_for_category(Trace& trace, std::string_view category) {
  if (category == "cpu_op" || category == "user_annotation" || category == "Operator") return trace.host_ranges;
  if (category == "cuda_runtime" || category == "cuda_driver" || category == "Runtime") return trace.calls;
  if (category == "kernel" || category == "Kernel") return trace.kernels;
  return category.ends_with("_runtime") ? trace.calls : trace.others;
}

[[noreturn]] void refuse_time(const JsonEvent& event, std::string_view field, std::string_view text) {
  refuse("the event {} has the \"{}\" {}, which is not a time", excerpt(event.name), field, excerpt(text));
}

int64_t time_of(const JsonEvent& event) {
  if (!event.time_ns) refuse_time(event, "ts", event.time);
  return *event.time_ns;
}

int64_t base_time(std::string_view text) {
  if (const auto base = text.empty() ? 0 : parse_scaled(text)) return *base;
  refuse("baseTimeNanoseconds is {}, which is not a time", excerpt(text));
}

/// Arrows by their ids.
using Flows = std::unordered_map<std::string, Origin>;

std::vector<Origin> complete_flows(const Flows& flows, int64_t base) {
  std::vector<Origin> origins;
  for (const auto& [id, flow] : flows) {
    if (flow.kernel_track == none || flow.place.track == none) continue;
    const Event place{.start = add_times(flow.place.start, base), .track = flow.place.track};
    origins.push_back({flow.kernel_track, add_times(flow.kernel_start, base), place});
  }
  return origins;
}

class ChromeReader {
 public:
  explicit ChromeReader(Builder& builder) : builder_(builder), trace_(builder.trace), details_(builder.trace) {}

  void read(InputFile file) {
    const std::string rest = read_json_events(file, [&](const JsonEvent& event) { take(event); });
    const JsonObject envelope(rest);
    if (envelope.members.empty() && !saw_event_)
      throw ForeignFile("not a trace: a JSON array that holds no trace events");

    for (const auto& [track, open] : open_) trace_.unpaired_markers += std::ssize(open);
    const std::vector<std::string> processes = name_tracks(JsonObject(envelope["distributedInfo"])["rank"]);
    if (const std::string_view own = envelope["axfuse"]; !own.empty()) {
      trace_.peaks = parse_peaks(JsonObject(own)["peaks"]);
    } else if (sort_out_ascend_timeline(trace_, processes)) {
      trace_.format = ascend_timeline_format;
    } else if (!envelope["schemaVersion"].empty()) {
      trace_.format = "Kineto";
    }
    const int64_t base = base_time(envelope["baseTimeNanoseconds"]);
    shift_events(trace_, base);
    builder_.origins = {complete_flows(range_flows_, base), complete_flows(call_flows_, base)};
  }

 private:
  struct Process {
    std::string name;
    std::string labels;
    std::string rank;
  };

  struct OpenRange {
    std::vector<Event>* list;
    Event event;
  };

  void take(const JsonEvent& event) {
    if (event.phase.size() != 1) return;
    saw_event_ = true;
    switch (event.phase.front()) {
      case 'X': {
        // The format leaves out the duration of what had not ended when tracing stopped.
        if (event.duration.empty()) return void(++trace_.unpaired_markers);
        const Event made = make(event);
        if (!event.duration_ns) refuse_time(event, "dur", event.duration);
        const int64_t end = add_times(made.start, *event.duration_ns);
        return builder_.add(list_for_category(trace_, event.category), made.start, end, made);
      }
      case 'B':
        return open_[track_of(event)].push_back({&list_for_category(trace_, event.category), make(event)});
      case 'E':
        return close(event);
      case 's':
      case 'f':
        return take_flow(event);
      case 'M':
        return take_metadata(event);
      default:
        return;
    }
  }

  Event make(const JsonEvent& event) {
    const std::string_view category = event.task_type.empty() ? event.category : event.task_type;
    if (category != trace_.texts[last_category_]) last_category_ = builder_.text(category);
    return {.start = time_of(event),
            .correlation = event.correlation.empty() ? none : parse_scaled(event.correlation).value_or(none),
            .name = builder_.text(event.name),
            .category = last_category_,
            .track = track_of(event),
            .detail = details_.of(event)};
  }

  void close(const JsonEvent& event) {
    std::vector<OpenRange>& open = open_[track_of(event)];
    if (open.empty()) return void(++trace_.unpaired_markers);
    builder_.add(*open.back().list, open.back().event.start, time_of(event), open.back().event);
    open.pop_back();
  }

  /// Ascend and axfuse draw an arrow to a kernel from its operator, and Ascend another from its runtime call.
  void take_flow(const JsonEvent& event) {
    const bool from_call = event.category == "HostToDevice";
    if (!from_call && event.category != "async_npu" && event.category != "origin") return;
    Origin& flow = (from_call ? call_flows_ : range_flows_)
                       .try_emplace(std::string(event.id), Origin{.kernel_track = none})
                       .first->second;
    const int64_t time = add_times(time_of(event), 0);
    if (event.phase == "s") {
      flow.place = {.start = time, .track = track_of(event)};
    } else {
      flow.kernel_start = time;
      flow.kernel_track = track_of(event);
    }
  }

  void take_metadata(const JsonEvent& event) {
    const std::string& label = trace_.texts[builder_.text(trimmed(event.label))];
    if (event.name == "thread_name") thread_names_[track_of(event)] = label;
    if (event.name == "process_labels") processes_[std::string(event.process)].labels = label;
    if (event.name != "process_name") return;
    Process& process = processes_[std::string(event.process)];
    process.name = label;
    process.rank = event.rank;
  }

  /// Until `name_tracks`, a track's texts are its ids, which may be numbers or strings.
  int track_of(const JsonEvent& event) {
    // The last digit of its thread nearly always tells an event's track, and saves hashing the ids.
    int& likely = recent_tracks_[event.thread.empty() ? 0 : event.thread.back() & 15];
    if (likely < std::ssize(trace_.tracks) && trace_.tracks[likely].thread == event.thread &&
        trace_.tracks[likely].process == event.process) {
      return likely;
    }
    track_key_.assign(event.process).append(1, '\0').append(event.thread);
    const auto [entry, added] = tracks_.try_emplace(track_key_, none);
    if (added) entry->second = trace_.add(Track{std::string(event.process), std::string(event.thread)});
    return likely = entry->second;
  }

  /// Returns the name that the file gives to each track's process.
  std::vector<std::string> name_tracks(std::string_view rank_of_file) {
    std::vector<std::string> names;
    for (Track& track : trace_.tracks) {
      const Process& process = processes_[track.process];
      const std::string& thread_name = thread_names_[static_cast<int>(names.size())];
      names.push_back(process.name);
      track.process_id = parse_scaled(track.process).value_or(none);
      track.thread_id = parse_scaled(track.thread).value_or(none);
      const auto rank = parse_scaled(process.rank.empty() ? rank_of_file : process.rank);
      track.rank = std::max(static_cast<int>(rank.value_or(none)), none);
      // Kineto names every process after the program, and tells the devices by their labels.
      if (!process.labels.empty() && process.labels != "CPU" && process.labels != "NPU") {
        track.process = process.labels;
      } else if (!process.name.empty()) {
        track.process = process.name;
      } else if (track.process_id != none) {
        track.process = "process " + track.process;
      }
      if (!thread_name.empty()) {
        track.thread = thread_name;
      } else if (track.thread_id != none) {
        track.thread = "thread " + track.thread;
      }
    }
    return names;
  }

  Builder& builder_;
  Trace& trace_;
  ChromeDetails details_;
  std::unordered_map<std::string, int> tracks_;
  std::unordered_map<std::string, Process> processes_;
  std::unordered_map<int, std::string> thread_names_;
  std::unordered_map<int, std::vector<OpenRange>> open_;
  Flows range_flows_;
  Flows call_flows_;
  std::string track_key_;
  std::array<int, 16> recent_tracks_{};
  Text last_category_{};
  bool saw_event_ = false;
};

void read_chrome(const Source& source, Builder& builder) {
  // A list that grows holds its events twice for a moment, and room that stays unused takes no memory.
  constexpr size_t shortest_event = 64;
  constexpr size_t most_reserved = size_t{1} << 23;
  const size_t room = std::min<size_t>(std::filesystem::file_size(source.path) / shortest_event, most_reserved);
  for (auto* events : builder.trace.lists()) events->reserve(room);
  ChromeReader(builder).read(source.open());
}

bool is_written_by_axfuse(const Source& source) { return source.head.starts_with(R"({"axfuse":)"); }

/// Logs and other text may start with a bracket too.
bool is_other_json(const Source& source) {
  const std::string_view head = source.head;
  const std::string_view inner = trimmed(head.substr(std::min<size_t>(1, head.size())));
  const auto opens = [&](char bracket, std::string_view followers) {
    return head.starts_with(bracket) && mentions(followers, inner.substr(0, 1));
  };
  return !is_written_by_axfuse(source) && (opens('{', "\"}") || opens('[', "{]"));
}

}  // namespace

constexpr Format chrome_json = {"Chrome trace", is_other_json, read_chrome};
constexpr Format axfuse_json = {"axfuse", is_written_by_axfuse, read_chrome};

}  // namespace axfuse::trace
