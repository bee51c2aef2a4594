// What `nsys export --type sqlite` writes.

#include "trace/formats/cupti.h"
#include "trace/formats/formats.h"

namespace axfuse::trace {
namespace {

class NsightReader {
 public:
  NsightReader(const Database& database, Builder& builder)
      : database_(database), builder_(builder), strings_(database, "StringIds", "id", builder.trace.texts) {}

  void read() {
    database_.scan("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs?"},
                   [&](const Row& row) { builder_.trace.epoch = row.integer_or(0, 0); });
    read_ranges();
    database_.scan("CUPTI_ACTIVITY_KIND_RUNTIME", {"start", "end", "correlationId", "globalTid?", "nameId?"},
                   [&](const Row& row) {
                     const int64_t correlation = correlation_in_process(row.integer_or(2, none), row.integer_or(3, 0));
                     builder_.add(builder_.trace.calls, row.integer(0), row.integer(1),
                                  {.correlation = correlation, .name = strings_(row, 4), .track = thread(row)});
                   });
    read_cupti_device_work(database_, strings_, "demangledName", builder_);
  }

 private:
  int thread(const Row& row) {
    const GlobalId id(row.integer_or(3, 0));
    return builder_.host_thread(id.process, id.thread);
  }

  void read_ranges() {
    constexpr int64_t mark = 34;
    constexpr int64_t push_and_pop = 59;
    constexpr int64_t start_and_end = 60;
    database_.scan("NVTX_EVENTS", {"start", "end", "eventType", "globalTid?", "text?", "textId?"}, [&](const Row& row) {
      const int64_t type = row.integer(2);
      if (type != mark && type != push_and_pop && type != start_and_end) return;
      if (type == mark || row.is_null(1)) {
        ++builder_.trace.unpaired_markers;
        return;
      }
      const Text name = row.is_null(4) ? strings_(row, 5) : builder_.text(row.bytes(4));
      builder_.add(builder_.trace.host_ranges, row.integer(0), row.integer(1), {.name = name, .track = thread(row)});
    });
  }

  const Database& database_;
  Builder& builder_;
  StringTable strings_;
};

}  // namespace

constexpr Format nsight_database = {
    "Nsight Systems",
    [](const Source& source) { return source.has_table("StringIds"); },
    [](const Source& source, Builder& builder) { NsightReader(*source.database, builder).read(); },
};

}  // namespace axfuse::trace
