#pragma once

#include "trace/model.h"
#include "trace/output/json_writer.h"

namespace axfuse::trace {

/// Chrome trace JSON that Perfetto opens, and that `load` reads back with the same events and links.
void write_perfetto(const Trace& trace, const Sink& sink);

/// CSV with a row for each kernel, which `load` reads too.
void write_kernel_details(const Trace& trace, const Sink& sink);

/// CSV with a row for each kernel name.
void write_kernel_statistics(const Trace& trace, const Sink& sink);

// JSON for the command line.
void write_summary(const Trace& trace, const Sink& sink);
void write_advice(const Trace& trace, const Sink& sink);
void write_difference(const Trace& before, const Trace& after, const Sink& sink);

/// JSON for the HTML report: the summary and the timeline.
void write_report_data(const Trace& trace, const Sink& sink);

}  // namespace axfuse::trace
