#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input/file.h"

namespace axfuse::trace {

/// The fields of a Chrome trace event that some reader needs. Strings come without quotes and escapes, and all other
/// values as they are written. What the event lacks is empty.
struct JsonEvent {
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  std::string_view process;
  std::string_view thread;
  std::string_view time;
  std::string_view duration;
  std::string_view id;
  /// `time` and `duration` in nanoseconds, if they are numbers.
  std::optional<int64_t> time_ns;
  std::optional<int64_t> duration_ns;

  // From `args`.
  std::string_view correlation;
  std::string_view task_type;
  std::string_view input_shapes;
  std::string_view input_types;
  std::string_view detail;
  std::string_view label;
  std::string_view rank;
};

/// Visits the events of a Chrome trace in order, and returns the rest of the document. Pieces of the file are parsed on
/// other threads, and `visit` runs on this one.
std::string read_json_events(InputFile& file, const std::function<void(const JsonEvent&)>& visit,
                             size_t piece_bytes = size_t{1} << 20);

/// The members of a small JSON object, with values in the manner of `JsonEvent`.
class JsonObject {
 public:
  /// Empty text and other kinds of value have no members.
  explicit JsonObject(std::string_view text);

  /// Empty if there is no such member.
  [[nodiscard]] std::string_view operator[](std::string_view key) const;

  std::vector<std::pair<std::string, std::string>> members;
};

}  // namespace axfuse::trace
