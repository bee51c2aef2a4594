#include <csv.h>
#include <fmt/format.h>

#include <set>

#include "trace/analysis/operators.h"
#include "trace/analysis/summary.h"
#include "trace/input/csv_rows.h"
#include "trace/output/writers.h"

namespace axfuse::trace {
namespace {

/// Takes a row's cells together with their headings, so that the two cannot get out of step.
class CsvWriter {
 public:
  explicit CsvWriter(const Sink& sink) : sink_(sink) {}

  /// `describe` first runs on `blank`, for the headings alone.
  template <typename Item, typename Describe>
  void table(const std::vector<Item>& items, const Item& blank, Describe describe) {
    describe(blank);
    end_row();
    in_headings_ = false;
    for (const Item& item : items) {
      describe(item);
      end_row();
    }
    sink_(text_);
  }

  void text(std::string_view heading, std::string_view content) { add(heading, quoted(content)); }
  void time(std::string_view heading, int64_t nanoseconds) { add(heading, Microseconds{nanoseconds}.text()); }

  /// An unknown one leaves its cell empty.
  void number(std::string_view heading, std::optional<double> value) {
    add(heading, value ? fmt::to_string(*value) : "");
  }
  void percent(std::string_view heading, std::optional<double> share) {
    add(heading, share ? fmt::format("{:.2f}", 100 * *share) : "");
  }

 private:
  static std::string quoted(std::string_view content) {
    std::string cell = shielded_cell(content);
    // Semicolons and tabs separate cells in some locales.
    if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) return cell;
    std::string result(2 * cell.size() + 2, '\0');
    result.resize(csv_write(result.data(), result.size(), cell.data(), cell.size()));
    return result;
  }

  void add(std::string_view heading, const std::string& cell) {
    text_.append(in_headings_ ? quoted(heading) : cell) += ',';
  }

  void end_row() {
    text_.back() = '\n';
    if (text_.size() < sink_bytes) return;
    sink_(text_);
    text_.clear();
  }

  const Sink& sink_;
  std::string text_;
  bool in_headings_ = true;
};

std::optional<double> if_positive(double value) { return value > 0 ? std::optional(value) : std::nullopt; }
std::optional<double> if_known(int64_t id) {
  return id != none ? std::optional(static_cast<double>(id)) : std::nullopt;
}

void add_work_cells(CsvWriter& csv, const Trace& trace, const Statistic& statistic) {
  for (const DetailText& text : detail_texts) {
    csv.text(text.heading, trace.texts[trace.detail_of(statistic.longest).*text.member]);
  }
  const std::optional<Usage>& usage = statistic.usage;
  csv.number("Bytes", if_positive(statistic.bytes));
  csv.number("Operations", if_positive(statistic.operations));
  csv.percent("Memory Use(%)", usage ? std::optional(usage->memory) : std::nullopt);
  csv.percent("Compute Use(%)", usage ? std::optional(usage->compute) : std::nullopt);
  csv.text("Bound", statistic.bound());
}

}  // namespace

void write_kernel_details(const Trace& trace, const Sink& sink) {
  std::set<Text> counters;
  for (const Event& kernel : trace.kernels) {
    for (const Counter& counter : trace.detail_of(kernel).counters) counters.insert(counter.name);
  }
  CsvWriter csv(sink);
  csv.table(trace.kernels, Event(), [&](const Event& kernel) {
    static const Track no_track;
    const Track& track = kernel.track == none ? no_track : trace.tracks[kernel.track];
    const Detail& detail = trace.detail_of(kernel);
    csv.text("Name", trace.texts[kernel.name]);
    csv.time("Start Time(us)", kernel.start);
    csv.time("Duration(us)", kernel.duration);
    csv.number("Rank", if_known(track.rank));
    csv.number("Device ID", if_known(track.process_id));
    csv.number("Stream ID", if_known(track.thread_id));
    csv.text("Host Range", kernel.range == none ? "" : trace.texts[trace.host_ranges[kernel.range].name]);
    add_work_cells(csv, trace,
                   {.longest = kernel,
                    .count = 1,
                    .total = kernel.duration,
                    .bytes = detail.bytes,
                    .operations = detail.operations,
                    .usage = usage_of(trace, kernel)});
    std::map<Text, std::optional<double>> values;
    for (const Counter& counter : detail.counters) values[counter.name] = counter.value;
    for (const Text name : counters) csv.number(trace.texts[name], values[name]);
  });
}

void write_kernel_statistics(const Trace& trace, const Sink& sink) {
  const std::vector<Event> work = work_of(trace);
  const int64_t total = total_time(work);
  CsvWriter csv(sink);
  csv.table(statistics(trace, work), Statistic{.count = 1}, [&](const Statistic& statistic) {
    csv.text("Name", trace.texts[statistic.longest.name]);
    csv.number("Count", static_cast<double>(statistic.count));
    csv.time("Total Time(us)", statistic.total);
    csv.time("Min Time(us)", statistic.shortest);
    csv.time("Avg Time(us)", (statistic.total + statistic.count / 2) / statistic.count);
    csv.time("Max Time(us)", statistic.longest.duration);
    csv.percent("Ratio(%)", share(statistic.total, total));
    add_work_cells(csv, trace, statistic);
  });
}

}  // namespace axfuse::trace
