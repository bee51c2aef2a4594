#pragma once

#include "trace/builder.h"

// What the Ascend profiler's formats have in common.
namespace axfuse::trace {

/// A list of shapes or types without the quotes that the profiler wraps it in. `N/A` is empty.
inline std::string_view ascend_text(std::string_view text) {
  while (text.size() >= 2 && text.starts_with('"') && text.ends_with('"')) text = text.substr(1, text.size() - 2);
  return text == "N/A" ? std::string_view() : text;
}

inline constexpr std::string_view ascend_timeline_format = "Ascend trace_view";

/// A timeline has no shapes or counters. This takes them from the run's `kernel_details.csv`, for the kernels that the
/// two have equally often.
void adopt_kernel_details(Trace& timeline, const Trace& table);

/// The events of a `trace_view.json` are told apart by the name of their process, which may come last in the file.
/// This moves the kernels and the runtime calls out of `others`, and returns whether the trace is Ascend's.
bool sort_out_ascend_timeline(Trace& trace, const std::vector<std::string>& process_of_track);

}  // namespace axfuse::trace
