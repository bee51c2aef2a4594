#include "trace/builder.h"

#include "trace/analysis/estimate.h"
#include "trace/demangle.h"
#include "trace/error.h"

namespace axfuse::trace {
namespace {

void demangle_kernels(Trace& trace) {
  std::vector<Text> readable(trace.texts.size());
  for (Event& kernel : trace.kernels) {
    Text& name = readable[static_cast<size_t>(kernel.name)];
    if (name == Text::empty) name = trace.texts.add(demangled(trace.texts[kernel.name]));
    kernel.name = name;
  }
}

}  // namespace

int Builder::numbered_track(std::string_view process_kind, int64_t process, std::string_view thread_kind,
                            int64_t thread) {
  const auto [entry, added] = tracks_.try_emplace({process, thread, process_kind}, none);
  if (added) {
    const auto label = [](std::string_view kind, int64_t id) {
      return id == none ? std::string(kind) : fmt::format("{} {}", kind, id);
    };
    entry->second = trace.add(Track{label(process_kind, process), label(thread_kind, thread), process, thread});
  }
  return entry->second;
}

void Builder::add(std::vector<Event>& list, int64_t start, int64_t end, Event event) {
  if (end < start) {
    ++unfinished_;
    return;
  }
  event.start = add_times(start, 0);
  event.duration = add_times(end, 0) - start;
  list.push_back(event);
}

Trace Builder::finish() && {
  if (unfinished_ > 0)
    trace.notes.push_back(fmt::format("Left out events that end before they start: {}", unfinished_));
  check_total_time(trace);
  link_events(trace, std::move(origins));
  demangle_kernels(trace);
  estimate_work(trace);
  inherit_details(trace);
  return std::move(trace);
}

}  // namespace axfuse::trace
