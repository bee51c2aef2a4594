// The Ascend profiler's `ascend_pytorch_profiler*.db`, and `msprof_*.db`, which lacks PyTorch's tables.

#include "trace/formats/ascend.h"
#include "trace/formats/formats.h"
#include "trace/input/decimal.h"

namespace axfuse::trace {
namespace {

class AscendDatabaseReader {
 public:
  AscendDatabaseReader(const Database& database, Builder& builder)
      : database_(database),
        builder_(builder),
        trace_(builder.trace),
        strings_(database, "STRING_IDS", "id", builder.trace.texts) {}

  void read() {
    read_kernel_details();
    read_operators();
    read_tasks();
    database_.scan("CANN_API", {"startNs", "endNs", "globalTid", "connectionId?", "name"}, [&](const Row& row) {
      add(trace_.calls, row, {.correlation = row.integer_or(3, none), .name = strings_(row, 4), .track = thread(row)});
    });
    database_.scan("COMMUNICATION_OP", {"startNs", "endNs", "opName", "connectionId?", "deviceId?"},
                   [&](const Row& row) {
                     add(trace_.others, row,
                         {.correlation = row.integer_or(3, none),
                          .name = strings_(row, 2),
                          .category = builder_.text("communication"),
                          .track = builder_.device_stream("NPU", row.integer_or(4, device_), none)});
                   });
    database_.scan("RANK_DEVICE_MAP", {"rankId"}, [&](const Row& row) {
      const int rank = static_cast<int>(row.integer_or(0, none));
      for (Track& track : trace_.tracks) track.rank = std::max(rank, none);
    });
  }

 private:
  void add(std::vector<Event>& list, const Row& row, const Event& event) {
    builder_.add(list, row.integer(0), row.integer(1), event);
  }

  int thread(const Row& row) {
    const int64_t packed = row.integer_or(2, 0);
    return builder_.host_thread(packed >> 32, packed & 0xffffffff);
  }

  void read_kernel_details() {
    database_.scan("COMPUTE_TASK_INFO",
                   {"globalTaskId", "name", "opType?", "taskType?", "inputShapes?", "inputDataTypes?", "outputShapes?",
                    "outputDataTypes?"},
                   [&](const Row& row) {
                     const auto text = [&](int k) {
                       return builder_.text(ascend_text(trace_.texts[strings_(row, k)]));
                     };
                     const int detail = trace_.add(Detail{.type = text(2),
                                                          .core = text(3),
                                                          .input_shapes = text(4),
                                                          .input_types = text(5),
                                                          .output_shapes = text(6),
                                                          .output_types = text(7)});
                     kernels_[row.integer(0)] = {.name = strings_(row, 1), .detail = detail};
                   });
    database_.scan("TASK_PMU_INFO", {"globalTaskId", "name", "value"}, [&](const Row& row) {
      const auto kernel = kernels_.find(row.integer(0));
      const auto value = parse_real(row.bytes(2));
      if (kernel == kernels_.end() || !value) return;
      trace_.details[kernel->second.detail].counters.push_back({strings_(row, 1), *value});
    });
  }

  void read_operators() {
    constexpr int64_t operator_type = 50001;
    constexpr int64_t queue_type = 50002;
    std::unordered_map<int64_t, Event> operator_of_list;
    database_.scan("PYTORCH_API", {"startNs", "endNs", "globalTid", "connectionId?", "name", "type?"},
                   [&](const Row& row) {
                     Event event{.name = strings_(row, 4), .track = thread(row)};
                     const int64_t type = row.integer_or(5, operator_type);
                     if (type != operator_type) {
                       event.category = builder_.text(type == queue_type ? "queue" : "python_function");
                       return add(trace_.others, row, event);
                     }
                     const size_t position = trace_.host_ranges.size();
                     add(trace_.host_ranges, row, event);
                     if (position < trace_.host_ranges.size() && !row.is_null(3)) {
                       operator_of_list[row.integer(3)] = trace_.host_ranges.back();
                     }
                   });
    // An operator's `connectionId` names a list of its tasks' connections.
    database_.scan("CONNECTION_IDS", {"id", "connectionId"}, [&](const Row& row) {
      const auto found = operator_of_list.find(row.integer(0));
      if (found != operator_of_list.end()) operator_of_connection_[row.integer(1)] = found->second;
    });
  }

  void read_tasks() {
    database_.scan("TASK", {"startNs", "endNs", "globalTaskId", "connectionId?", "deviceId?", "streamId?", "taskType?"},
                   [&](const Row& row) {
                     const auto kernel = kernels_.find(row.integer(2));
                     const bool is_kernel = kernel != kernels_.end();
                     const Text type = strings_(row, 6);
                     Event event = is_kernel ? kernel->second : Event{.name = type, .category = type};
                     event.correlation = row.integer_or(3, none);
                     device_ = row.integer_or(4, 0);
                     event.track = builder_.device_stream("NPU", device_, row.integer_or(5, 0));
                     add(is_kernel ? trace_.kernels : trace_.others, row, event);

                     const auto origin = operator_of_connection_.find(event.correlation);
                     if (!is_kernel || origin == operator_of_connection_.end()) return;
                     builder_.origins.in_ranges.push_back({event.track, row.integer(0), origin->second});
                   });
  }

  const Database& database_;
  Builder& builder_;
  Trace& trace_;
  StringTable strings_;
  std::unordered_map<int64_t, Event> kernels_;
  std::unordered_map<int64_t, Event> operator_of_connection_;
  int64_t device_ = 0;
};

void read_ascend_database(const Source& source, Builder& builder) {
  AscendDatabaseReader(*source.database, builder).read();
}

}  // namespace

constexpr Format ascend_pytorch_database = {
    "Ascend database",
    [](const Source& source) { return source.has_table("STRING_IDS") && source.has_table("PYTORCH_API"); },
    read_ascend_database,
};

constexpr Format ascend_msprof_database = {
    "Ascend database",
    [](const Source& source) { return source.has_table("STRING_IDS") && source.has_table("TASK"); },
    read_ascend_database,
};

}  // namespace axfuse::trace
