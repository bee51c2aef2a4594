#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trace/text.h"

namespace axfuse::trace {

/// In place of a position or an id.
inline constexpr int none = -1;

/// A thread of the host or a stream of a device.
struct Track {
  std::string process;
  std::string thread;
  int64_t process_id = none;
  int64_t thread_id = none;
  int rank = none;
};

/// A hardware counter under the profiler's own name, such as `aiv_mte2_ratio`.
struct Counter {
  Text name;
  double value;
};

/// What is known of the work that an event does. Events may share one.
struct Detail {
  Text type{};
  /// What ran it: a kind of Ascend core, or `fused`, `fallback` or `eager` in a recording.
  Text core{};
  // These are lists with `;` between their items, and `,` between the sizes of a shape.
  Text operators{};
  Text locations{};
  Text input_shapes{};
  Text input_types{};
  Text output_shapes{};
  Text output_types{};
  /// Read and written. Zero if unknown.
  double bytes = 0;
  /// A multiply-add is one. Zero if unknown.
  double operations = 0;
  std::vector<Counter> counters;
};

struct DetailText {
  Text Detail::* member;
  /// In JSON and in Python.
  const char* key;
  /// In CSV. They are the Ascend profiler's where it has the column.
  std::string_view heading;
};

inline constexpr std::array<DetailText, 8> detail_texts = {{
    {&Detail::type, "type", "Type"},
    {&Detail::core, "core", "Accelerator Core"},
    {&Detail::operators, "operators", "Operators"},
    {&Detail::locations, "locations", "Source Lines"},
    {&Detail::input_shapes, "input_shapes", "Input Shapes"},
    {&Detail::input_types, "input_types", "Input Data Types"},
    {&Detail::output_shapes, "output_shapes", "Output Shapes"},
    {&Detail::output_types, "output_types", "Output Data Types"},
}};

/// Times are in nanoseconds.
struct Event {
  int64_t start = 0;
  int64_t duration = 0;
  /// What ties device work to its call. A host range may have its marker's id here.
  int64_t correlation = none;
  Text name{};
  Text category{};
  int track = none;
  int detail = none;
  /// The runtime call that launched this device work.
  int call = none;
  /// The innermost host range around this range or call, or around the launch of this device work.
  int range = none;

  [[nodiscard]] int64_t end() const { return start + duration; }
};

/// The best rates of the machine that a recording was made on.
struct Peaks {
  /// Bytes a second, by the bytes that a copy moves, since small copies stay in a cache.
  std::map<double, double> bandwidths;
  double operations_per_second = 0;
};

/// One run. Each list of events is in order of start, the longer first, and then the next file's events follow.
struct Trace {
  std::string format;
  std::vector<std::string> files;
  Texts texts;
  std::vector<Track> tracks;
  std::vector<Detail> details;

  std::vector<Event> kernels;
  /// Operators and the user's annotations.
  std::vector<Event> host_ranges;
  /// Calls of the device's runtime or driver.
  std::vector<Event> calls;
  /// Copies, graph launches, communication and whatever else has a duration, told apart by `category`.
  std::vector<Event> others;

  Peaks peaks;
  /// The Unix time of time zero, where the file's times count from the start of its session.
  int64_t epoch = 0;
  /// Starts without an end, ends without a start, and instants.
  int64_t unpaired_markers = 0;
  /// What a reader of the figures should know.
  std::vector<std::string> notes;

  [[nodiscard]] auto lists() { return std::array{&kernels, &host_ranges, &calls, &others}; }
  [[nodiscard]] auto lists() const { return std::array{&kernels, &host_ranges, &calls, &others}; }

  /// An empty one if the event has none.
  [[nodiscard]] const Detail& detail_of(const Event& event) const {
    static const Detail unknown;
    return event.detail == none ? unknown : details[event.detail];
  }

  int add(Detail detail) {
    details.push_back(std::move(detail));
    return static_cast<int>(details.size()) - 1;
  }

  int add(Track track) {
    tracks.push_back(std::move(track));
    return static_cast<int>(tracks.size()) - 1;
  }
};

inline bool starts_before(const Event& a, const Event& b) {
  return a.start != b.start ? a.start < b.start : a.duration > b.duration;
}

/// The earliest start and the latest end. Zeros for a trace with no events.
[[nodiscard]] std::pair<int64_t, int64_t> extent(const Trace& trace);

/// `a + b`, or an error if that is no plausible time.
[[nodiscard]] int64_t add_times(int64_t a, int64_t b);

void shift_events(Trace& trace, int64_t nanoseconds);

/// Adds a detail of another trace, and returns its new position.
int copy_detail(Trace& target, const Trace& source, int position);

/// Adds the events of another file of the same run. Tracks that do not know their rank get `rank`.
void append(Trace& run, Trace part, int rank);

/// Refuses a trace whose durations could overflow when summed.
void check_total_time(const Trace& trace);

}  // namespace axfuse::trace
