#include <fmt/format.h>

#include "trace/output/lanes.h"
#include "trace/output/members.h"
#include "trace/output/writers.h"

namespace axfuse::trace {
namespace {

/// Kineto's, for `Trace::lists` but the last.
constexpr std::string_view list_categories[] = {"kernel", "cpu_op", "cuda_runtime"};
constexpr int kernel_list = 0;
constexpr int range_list = 1;
constexpr int call_list = 2;
constexpr int other_list = 3;

class PerfettoWriter {
 public:
  PerfettoWriter(const Trace& trace, const Sink& sink) : trace_(trace), json_(sink), lanes_(lanes_of(trace)) {
    // Ranks on different machines may have the same ids, so processes and threads are numbered anew.
    std::map<std::tuple<int, int64_t, std::string_view>, int> processes;
    for (size_t list = 0; list < lane_of_.size(); ++list) lane_of_[list].resize(trace.lists()[list]->size());
    for (const Lane& lane : lanes_) {
      const Track& track = trace.tracks[lane.track];
      const auto key = std::tuple(track.rank, track.process_id, std::string_view(track.process));
      for (const Lane::Entry& entry : lane.entries) {
        lane_of_[entry.list][entry.event - trace.lists()[entry.list]->data()] = static_cast<int>(process_of_.size());
      }
      process_of_.push_back(processes.try_emplace(key, processes.size()).first->second);
    }
  }

  void write() {
    json_.object([&] {
      json_.key("axfuse").object([&] { write_peaks(json_, trace_); });
      json_.field("displayTimeUnit", "ns");
      json_.field("baseTimeNanoseconds", origin_);
      json_.key("traceEvents").array([&] {
        for (int lane = 0; lane < std::ssize(lanes_); ++lane) {
          write_names(lane);
          for (const Lane::Entry& entry : lanes_[lane].entries) write_slice(lane, entry);
        }
        for (size_t k = 0; k < trace_.kernels.size(); ++k) write_arrows(k);
      });
    });
  }

 private:
  template <typename Members>
  void write_event(std::string_view phase, std::string_view name, int lane, Members write_members) {
    json_.object([&] {
      json_.field("ph", phase);
      json_.field("name", name);
      // Perfetto takes a thread with the id of its process for the main thread, and zero for the idle one.
      json_.field("pid", process_of_[lane] + 1);
      json_.field("tid", static_cast<int>(lanes_.size()) + lane + 1);
      write_members();
    });
  }

  void write_names(int lane) {
    const Track& track = trace_.tracks[lanes_[lane].track];
    const auto write_name = [&](std::string_view kind, const std::string& name) {
      write_event("M", kind, lane, [&] {
        json_.key("args").object([&] {
          json_.field("name", name);
          if (track.rank != none) json_.field("rank", track.rank);
        });
      });
    };
    const std::string rank = fmt::format("rank {}: ", track.rank);
    const bool shows_rank = track.rank != none && !track.process.starts_with(rank);
    if (lane == 0 || process_of_[lane] != process_of_[lane - 1])
      write_name("process_name", (shows_rank ? rank : "") + track.process);
    const int number = lanes_[lane].number;
    write_name("thread_name", number == 0 ? track.thread : fmt::format("{} ({})", track.thread, number + 1));
  }

  void write_slice(int lane, const Lane::Entry& entry) {
    const Event& event = *entry.event;
    write_event("X", trace_.texts[event.name], lane, [&] {
      json_.field("cat", entry.list == other_list ? trace_.texts[event.category] : list_categories[entry.list]);
      json_.field("ts", Microseconds{event.start - origin_});
      json_.field("dur", Microseconds{event.duration});
      const int64_t call = entry.list == call_list ? &event - trace_.calls.data() : event.call;
      if (call == none && event.detail == none) return;
      json_.key("args").object([&] {
        if (call != none) json_.field("correlation", call);
        if (event.detail != none) write_detail(trace_.details[event.detail]);
        const auto usage = entry.list == kernel_list ? usage_of(trace_, event) : std::nullopt;
        if (usage) write_usage(json_, *usage, static_cast<double>(event.duration));
      });
    });
  }

  void write_detail(const Detail& detail) {
    json_.key("detail").object([&] {
      write_detail_texts(json_, trace_, detail);
      if (detail.bytes > 0) json_.field("bytes", detail.bytes);
      if (detail.operations > 0) json_.field("operations", detail.operations);
      if (detail.counters.empty()) return;
      json_.key("counters").object([&] {
        for (const Counter& counter : detail.counters) json_.field(trace_.texts[counter.name], counter.value);
      });
    });
  }

  /// One from the kernel's call, and one from its host range if the call is not in that.
  void write_arrows(size_t position) {
    const Event& kernel = trace_.kernels[position];
    const auto write_arrow = [&](std::string_view category, int list, int source) {
      const auto write_end = [&](std::string_view phase, int lane, int64_t time) {
        write_event(phase, category, lane, [&] {
          json_.field("cat", category);
          json_.field("id", arrows_);
          json_.field("ts", Microseconds{time - origin_});
          json_.field("bp", "e");
        });
      };
      ++arrows_;
      write_end("s", lane_of_[list][source], (*trace_.lists()[list])[source].start);
      write_end("f", lane_of_[kernel_list][position], kernel.start);
    };
    if (kernel.call != none) write_arrow("ac2g", call_list, kernel.call);
    if (kernel.range != none && (kernel.call == none || trace_.calls[kernel.call].range != kernel.range)) {
      write_arrow("origin", range_list, kernel.range);
    }
  }

  const Trace& trace_;
  JsonWriter json_;
  std::vector<Lane> lanes_;
  /// Viewers read times as doubles, which keep nanoseconds only near zero.
  int64_t origin_ = extent(trace_).first;
  std::vector<int> process_of_;
  std::array<std::vector<int>, 4> lane_of_;
  int64_t arrows_ = 0;
};

}  // namespace

void write_perfetto(const Trace& trace, const Sink& sink) { PerfettoWriter(trace, sink).write(); }

}  // namespace axfuse::trace
