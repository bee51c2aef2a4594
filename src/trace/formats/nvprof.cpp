// The SQLite files of nvprof and the Visual Profiler.

#include <algorithm>
#include <cstring>

#include "trace/error.h"
#include "trace/formats/cupti.h"
#include "trace/formats/formats.h"

namespace axfuse::trace {
namespace {

// nvprof stores only a call's CUPTI callback id. These are the launches, and the calls that programs wait in.
using CallbackName = std::pair<int64_t, std::string_view>;
constexpr CallbackName runtime_callbacks[] = {
    {10, "cudaGetLastError"},
    {13, "cudaLaunch"},
    {16, "cudaSetDevice"},
    {17, "cudaGetDevice"},
    {20, "cudaMalloc"},
    {22, "cudaFree"},
    {25, "cudaMallocHost"},
    {31, "cudaMemcpy"},
    {41, "cudaMemcpyAsync"},
    {49, "cudaMemset"},
    {51, "cudaMemsetAsync"},
    {131, "cudaStreamSynchronize"},
    {135, "cudaEventRecord"},
    {137, "cudaEventSynchronize"},
    {147, "cudaStreamWaitEvent"},
    {165, "cudaDeviceSynchronize"},
    {211, "cudaLaunchKernel"},
    {213, "cudaLaunch"},
    {214, "cudaLaunchKernel"},
    {269, "cudaLaunchCooperativeKernel"},
    {272, "cudaLaunchCooperativeKernelMultiDevice"},
    {311, "cudaGraphLaunch"},
    {430, "cudaLaunchKernelExC"},
};
constexpr CallbackName driver_callbacks[] = {
    {307, "cuLaunchKernel"}, {477, "cuLaunchCooperativeKernel"}, {514, "cuGraphLaunch"}, {652, "cuLaunchKernelEx"}};

struct Marker {
  enum Kind : uint8_t { instant = 1, start = 2, end = 4 };

  int64_t id;
  int64_t time;
  Text name;
  int track;
  Kind kind;
};

class NvprofReader {
 public:
  NvprofReader(const Database& database, Builder& builder)
      : database_(database), builder_(builder), strings_(database, "StringTable", "_id_", builder.trace.texts) {}

  void read() {
    pair_markers(read_markers());
    read_calls("CUPTI_ACTIVITY_KIND_RUNTIME", "runtime", runtime_callbacks);
    read_calls("CUPTI_ACTIVITY_KIND_DRIVER", "driver", driver_callbacks);
    share_thread_if_unknown();
    read_cupti_device_work(database_, strings_, "name", builder_);
  }

 private:
  /// A marker's object is a process id and a thread id, of 32 bits each.
  int thread_of(std::string_view object) {
    std::array<uint32_t, 2> ids{};
    if (object.size() >= sizeof ids) std::memcpy(ids.data(), object.data(), sizeof ids);
    return thread_of(ids[0], ids[1]);
  }

  int thread_of(uint32_t process, uint32_t thread) {
    threads_unknown_ |= thread == 0;
    return builder_.host_thread(process, thread);
  }

  std::vector<Marker> read_markers() {
    std::vector<Marker> markers;
    database_.scan(
        "CUPTI_ACTIVITY_KIND_MARKER", {"id", "timestamp", "name", "flags?", "objectId?"}, [&](const Row& row) {
          const bool named = row.integer_or(2, 0) != 0;
          const int64_t flags = row.integer_or(3, 0);
          Marker::Kind kind = named ? Marker::start : Marker::end;
          for (const Marker::Kind flag : {Marker::instant, Marker::end, Marker::start}) {
            if ((flags & flag) != 0) kind = flag;
          }
          // A range belongs to the thread that started it.
          const int track = kind == Marker::start ? thread_of(row.bytes(4)) : none;
          markers.push_back({row.integer(0), row.integer(1), named ? strings_(row, 2) : Text::empty, track, kind});
        });
    return markers;
  }

  void pair_markers(std::vector<Marker> markers) {
    std::ranges::stable_sort(
        markers, [](const Marker& a, const Marker& b) { return std::pair(a.id, a.kind) < std::pair(b.id, b.kind); });
    int64_t pairs = 0;
    for (size_t k = 1; k < markers.size(); ++k) {
      const Marker& first = markers[k - 1];
      const Marker& second = markers[k];
      if (first.id != second.id || first.kind == Marker::instant) continue;
      if (first.kind == second.kind) {
        refuse("duplicate key: marker id {} {} twice", first.id, first.kind == Marker::start ? "starts" : "ends");
      }
      builder_.add(builder_.trace.host_ranges, first.time, second.time,
                   {.correlation = first.id, .name = first.name, .track = first.track});
      ++pairs;
    }
    builder_.trace.unpaired_markers = std::ssize(markers) - 2 * pairs;
  }

  template <size_t count>
  void read_calls(std::string_view table, std::string_view api, const CallbackName (&known)[count]) {
    std::unordered_map<int64_t, Text> names;
    for (const auto& [id, name] : known) names[id] = builder_.text(name);
    database_.scan(table, {"start", "end", "correlationId", "cbid?", "processId?", "threadId?"}, [&](const Row& row) {
      const int64_t callback = row.integer_or(3, 0);
      Text& name = names[callback];
      if (name == Text::empty) name = builder_.text(fmt::format("CUDA {} call {}", api, callback));
      const int track = thread_of(row.integer_or(4, 0), row.integer_or(5, 0));
      builder_.add(builder_.trace.calls, row.integer(0), row.integer(1),
                   {.correlation = correlation_in_process(row.integer(2), 0), .name = name, .track = track});
    });
  }

  /// Without threads on both sides, time alone says which range a call is in.
  void share_thread_if_unknown() {
    if (!threads_unknown_) return;
    const int track = builder_.host_thread(0, 0);
    for (auto* events : {&builder_.trace.host_ranges, &builder_.trace.calls}) {
      for (Event& event : *events) event.track = track;
    }
  }

  const Database& database_;
  Builder& builder_;
  StringTable strings_;
  bool threads_unknown_ = false;
};

}  // namespace

constexpr Format nvprof_database = {
    "nvprof",
    [](const Source& source) { return source.has_table("StringTable"); },
    [](const Source& source, Builder& builder) { NvprofReader(*source.database, builder).read(); },
};

}  // namespace axfuse::trace
