#pragma once

#include <string>
#include <unordered_map>

#include "trace/input/json.h"
#include "trace/model.h"

namespace axfuse::trace {

/// Makes details from the arguments of Chrome trace events, one for all events that have the same.
class ChromeDetails {
 public:
  explicit ChromeDetails(Trace& trace) : trace_(trace) {}

  /// From the shapes that Kineto records, or from the `detail` that axfuse writes. `none` if the event has neither.
  int of(const JsonEvent& event);

 private:
  Detail parse_shapes(const JsonEvent& event);
  Detail parse_own(std::string_view json);

  Trace& trace_;
  std::unordered_map<std::string, int> known_;
  std::string key_;
};

/// The `peaks` that axfuse writes.
[[nodiscard]] Peaks parse_peaks(std::string_view json);

}  // namespace axfuse::trace
