#pragma once

#include <map>
#include <tuple>

#include "trace/link.h"
#include "trace/model.h"

namespace axfuse::trace {

/// What every reader fills, in any order.
class Builder {
 public:
  Trace trace;
  Origins origins;

  Text text(std::string_view text) { return trace.texts.add(text); }

  int host_thread(int64_t process, int64_t thread) { return numbered_track("process", process, "thread", thread); }
  /// `kind` is a literal such as "GPU".
  int device_stream(std::string_view kind, int64_t device, int64_t stream) {
    return numbered_track(kind, device, "stream", stream);
  }

  /// Adds `event` to one of the trace's lists, unless it ends before it starts.
  void add(std::vector<Event>& list, int64_t start, int64_t end, Event event);

  /// Links the events, demangles kernel names and estimates the work that shapes imply.
  [[nodiscard]] Trace finish() &&;

 private:
  int numbered_track(std::string_view process_kind, int64_t process, std::string_view thread_kind, int64_t thread);

  std::map<std::tuple<int64_t, int64_t, std::string_view>, int> tracks_;
  int64_t unfinished_ = 0;
};

}  // namespace axfuse::trace
