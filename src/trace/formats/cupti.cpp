#include "trace/formats/cupti.h"

#include <algorithm>

namespace axfuse::trace {
namespace {

struct CuptiActivity {
  std::string_view table;
  std::string_view name;
  std::string_view category;
};

constexpr CuptiActivity cupti_activities[] = {
    {"CUPTI_ACTIVITY_KIND_MEMCPY", "Memcpy", "gpu_memcpy"},
    {"CUPTI_ACTIVITY_KIND_MEMCPY2", "Memcpy", "gpu_memcpy"},
    {"CUPTI_ACTIVITY_KIND_MEMSET", "Memset", "gpu_memset"},
    {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "CUDA graph", "gpu_graph"},
};

/// By `CUpti_ActivityMemcpyKind`, from 1.
constexpr std::string_view copy_names[] = {"Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA",
                                           "Memcpy AtoD", "Memcpy DtoA", "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};

}  // namespace

int64_t correlation_in_process(int64_t correlation, int64_t global_id) {
  return correlation == none ? none : GlobalId(global_id).process << 32 | static_cast<uint32_t>(correlation);
}

void read_cupti_device_work(const Database& database, const StringTable& strings, std::string_view name_column,
                            Builder& builder) {
  const auto read = [&](std::string_view table, std::string_view column, std::vector<Event>& list, auto describe) {
    database.scan(table, {column, "start", "end", "correlationId?", "globalPid?", "deviceId?", "streamId?"},
                  [&](const Row& row) {
                    Event event = describe(row);
                    event.correlation = correlation_in_process(row.integer_or(3, none), row.integer_or(4, 0));
                    event.track = builder.device_stream("GPU", row.integer_or(5, 0), row.integer_or(6, 0));
                    builder.add(list, row.integer(1), row.integer(2), event);
                  });
  };
  for (const char* table : {"CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", "CUPTI_ACTIVITY_KIND_KERNEL"}) {
    read(table, name_column, builder.trace.kernels, [&](const Row& row) { return Event{.name = strings(row, 0)}; });
  }
  for (const CuptiActivity& activity : cupti_activities) {
    read(activity.table, "copyKind?", builder.trace.others, [&](const Row& row) {
      const int64_t kind = row.integer_or(0, 0);
      const std::string_view name = kind >= 1 && kind <= std::ssize(copy_names) ? copy_names[kind - 1] : activity.name;
      return Event{.name = builder.text(name), .category = builder.text(activity.category)};
    });
  }
  if (std::ranges::count(builder.trace.others, builder.text("gpu_graph"), &Event::category) > 0) {
    builder.trace.notes.emplace_back(
        "CUDA graphs were traced whole, so their kernels are not counted; see nsys --cuda-graph-trace=node");
  }
}

}  // namespace axfuse::trace
