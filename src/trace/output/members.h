#pragma once

#include "trace/analysis/usage.h"
#include "trace/model.h"
#include "trace/output/json_writer.h"

// Members that several JSON documents have, written into the object that is open.
namespace axfuse::trace {

/// Those that are not empty.
void write_detail_texts(JsonWriter& json, const Trace& trace, const Detail& detail);
void write_usage(JsonWriter& json, const Usage& usage, double nanoseconds);
/// If the trace knows them.
void write_peaks(JsonWriter& json, const Trace& trace);
void write_summary_members(JsonWriter& json, const Trace& trace);

}  // namespace axfuse::trace
