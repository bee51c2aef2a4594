// Tables with a row for each kernel: `kernel_details.csv`, from Ascend or axfuse, and Ascend's `op_summary*.csv`.

#include <algorithm>

#include "trace/error.h"
#include "trace/formats/ascend.h"
#include "trace/formats/formats.h"
#include "trace/input/csv_numbers.h"
#include "trace/input/csv_rows.h"
#include "trace/input/decimal.h"

namespace axfuse::trace {
namespace {

/// A heading without what a person may change in it.
std::string heading_key(std::string_view heading) {
  std::string key = lower_case(heading);
  for (const std::string_view micro : {"\u00b5", "\u03bc"}) {
    if (const size_t at = key.find(micro); at != std::string::npos) key.replace(at, micro.size(), "u");
  }
  std::erase_if(key, [](char letter) { return !is_digit(letter) && (letter < 'a' || letter > 'z'); });
  return key;
}

struct TimeColumn {
  int column = none;
  /// The power of ten that takes its unit to nanoseconds.
  int power = 0;
};

/// Which column is which.
class Header {
 public:
  Header(const CsvRow& heading_row, char cell_delimiter) : row(heading_row), delimiter(cell_delimiter) {
    for (const std::string& cell : row.cells) keys_.push_back(heading_key(cell));
  }

  /// The position of the first of these headings that the table has.
  [[nodiscard]] int find(std::initializer_list<std::string_view> headings) const {
    for (const std::string_view heading : headings) {
      const std::string key = heading_key(heading);
      const auto found = std::ranges::find(keys_, key);
      if (found == keys_.end()) continue;
      if (std::count(found, keys_.end(), key) > 1) refuse("two columns are headed '{}'; remove one", heading);
      return static_cast<int>(found - keys_.begin());
    }
    return none;
  }

  [[nodiscard]] TimeColumn find_time(const std::string& heading) const {
    for (const auto& [unit, power] : {std::pair{"us", 3}, {"ns", 0}, {"ms", 6}, {"s", 9}}) {
      const int column = find({heading + unit, "Task" + heading + unit});
      if (column != none) return {column, power};
    }
    return {};
  }

  CsvRow row;
  char delimiter;

 private:
  std::vector<std::string> keys_;
};

/// Titles and blank rows may come before the headings, and a spreadsheet chooses the delimiter by its locale.
std::optional<Header> find_header(const Source& source, std::string_view name_heading) {
  constexpr size_t most_title_bytes = 50'000;
  if (source.database || !mentions(lower_case(source.head), "duration")) return {};
  std::optional<Header> header;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    InputFile file(source.path, {});
    read_csv_rows(
        file, delimiter,
        [&](const CsvRow& row) {
          const Header candidate(row, delimiter);
          if (candidate.find_time("Duration").column != none && candidate.find({name_heading}) != none)
            header = candidate;
          return !header;
        },
        most_title_bytes);
    if (header) break;
  }
  // Ascend's `operator_memory.csv` has names and durations too, but they are those of allocations.
  return header && header->find_time("Allocation Time").column == none ? header : std::nullopt;
}

class KernelTableReader {
 public:
  KernelTableReader(const Source& source, std::string_view name_heading, Builder& builder)
      : source_(source), builder_(builder), header_(*find_header(source, name_heading)) {
    name_ = header_.find({name_heading});
    for (const DetailText& text : detail_texts) {
      const std::string_view in_op_summary = text.member == &Detail::type   ? "OP Type"
                                             : text.member == &Detail::core ? "Task Type"
                                                                            : text.heading;
      texts_.emplace_back(text.member, header_.find({text.heading, in_op_summary}));
    }
    // Counters vary with the profiler's version and settings. Only their headings are in snake case.
    for (int column = 0; column < std::ssize(header_.row.cells); ++column) {
      std::string heading = lower_case(header_.row.cells[column]);
      if (heading.ends_with(" ratio")) std::ranges::replace(heading, ' ', '_');
      const auto holds_text = [&](const auto& text) { return text.second == column; };
      const bool known =
          std::ranges::any_of(texts_, holds_text) ||
          std::ranges::count(std::array{name_, start_.column, duration_.column, device_, stream_}, column) > 0;
      if (mentions(heading, "_") && !known) counters_.emplace_back(builder.text(heading), column);
    }
  }

  void read() {
    decimal_mark_ = find_decimal_mark();
    InputFile file = source_.open();
    for_each_row(file, [&](const CsvRow& row) {
      add(row);
      return true;
    });
    if (start_.column == none)
      builder_.trace.notes.emplace_back("No column is headed 'Start Time(us)', so kernels are laid end to end");
    if (starts_rounded_) {
      builder_.trace.notes.emplace_back("Start times are in scientific notation: a spreadsheet may have rounded them");
    }
  }

 private:
  static std::string_view cell(const CsvRow& row, int column) {
    return column == none || column >= std::ssize(row.cells) ? std::string_view() : row.cells[column];
  }

  void for_each_row(InputFile& file, const std::function<bool(const CsvRow&)>& visit) const {
    read_csv_rows(file, header_.delimiter, [&](const CsvRow& row) {
      const bool repeats_header = cell(row, duration_.column) == cell(header_.row, duration_.column);
      if (repeats_header && !row.terminated && row.number == header_.row.number) {
        refuse("the file is truncated: it ends in its row of headings");
      }
      return row.number <= header_.row.number || repeats_header || visit(row);
    });
  }

  /// The durations decide if they can. Start times are padded to stay text, and so may keep the profiler's point.
  [[nodiscard]] std::optional<char> find_decimal_mark() const {
    std::optional<char> of_durations;
    std::set<char> of_others;
    InputFile file(source_.path, {});
    for_each_row(file, [&](const CsvRow& row) {
      of_durations = proven_decimal_mark(cell(row, duration_.column));
      const auto consult = [&](int column) {
        if (const auto mark = proven_decimal_mark(cell(row, column))) of_others.insert(*mark);
      };
      consult(start_.column);
      for (const auto& [name, column] : counters_) consult(column);
      return !of_durations;
    });
    if (of_durations) return of_durations;
    if (of_others.size() == 1) return *of_others.begin();
    return of_others.empty() && header_.delimiter == ',' ? std::optional('.') : std::nullopt;
  }

  [[nodiscard]] std::string number_text(const CsvRow& row, int column) const {
    const std::string_view text = cell(row, column);
    if (!decimal_mark_ && is_ambiguous_number(text)) {
      refuse(
          "row {}: {} is ambiguous, as nothing shows whether its mark is decimal or groups thousands; save the file "
          "with commas between cells and decimal points",
          row.number, excerpt(text));
    }
    return plain_number(text, decimal_mark_.value_or('.'));
  }

  [[nodiscard]] double real(const CsvRow& row, int column) const {
    return parse_real(number_text(row, column)).value_or(0);
  }

  [[nodiscard]] int64_t time(const CsvRow& row, TimeColumn time) const {
    if (const auto value = parse_scaled(number_text(row, time.column), time.power)) return *value;
    refuse("row {}: {} is {}, which is not a time", row.number, excerpt(cell(header_.row, time.column)),
           excerpt(cell(row, time.column)));
  }

  void check_length(const CsvRow& row) const {
    const size_t expected = header_.row.cells.size();
    if (row.cells.size() < expected && !row.terminated) {
      refuse("the file is truncated: row {} has {} of {} cells", row.number, row.cells.size(), expected);
    }
    for (size_t k = expected; k < row.cells.size(); ++k) {
      if (!row.cells[k].empty()) refuse("row {} has {} cells for {} headings", row.number, row.cells.size(), expected);
    }
  }

  void add(const CsvRow& row) {
    check_length(row);
    if (cell(row, name_).empty() || lower_case(cell(row, name_)) == "total") {
      refuse("row {} has no name of a kernel; if it is a total or a remark, remove it", row.number);
    }
    Detail detail{.bytes = real(row, bytes_), .operations = real(row, operations_)};
    for (const auto& [member, column] : texts_) {
      detail.*member = builder_.text(ascend_text(unshielded_cell(cell(row, column))));
    }
    for (const auto& [name, column] : counters_) {
      if (const auto value = parse_real(number_text(row, column))) detail.counters.push_back({name, *value});
    }
    if (detail.counters.empty() && !cell(row, memory_use_).empty()) {
      detail.counters = {{builder_.text("memory_ratio"), real(row, memory_use_) / 100},
                         {builder_.text("compute_ratio"), real(row, compute_use_) / 100}};
    }
    const auto id = [&](int column) { return parse_scaled(plain_number(cell(row, column), '.')).value_or(none); };
    const int64_t duration = time(row, duration_);
    const int64_t start = start_.column == none ? last_end_ : time(row, start_);

    starts_rounded_ |= mentions(cell(row, start_.column), "E+");
    last_end_ = add_times(start, duration);
    builder_.add(builder_.trace.kernels, start, last_end_,
                 {.name = builder_.text(unshielded_cell(cell(row, name_))),
                  .track = builder_.device_stream("device", id(device_), id(stream_)),
                  .detail = builder_.trace.add(std::move(detail))});
  }

  const Source& source_;
  Builder& builder_;
  Header header_;
  int name_ = none;
  TimeColumn start_ = header_.find_time("Start Time");
  TimeColumn duration_ = header_.find_time("Duration");
  int device_ = header_.find({"Device ID"});
  int stream_ = header_.find({"Stream ID"});
  int bytes_ = header_.find({"Bytes"});
  int operations_ = header_.find({"Operations"});
  int memory_use_ = header_.find({"Memory Use(%)"});
  int compute_use_ = header_.find({"Compute Use(%)"});
  std::vector<std::pair<Text Detail::*, int>> texts_;
  std::vector<std::pair<Text, int>> counters_;
  std::optional<char> decimal_mark_;
  int64_t last_end_ = 0;
  bool starts_rounded_ = false;
};

}  // namespace

constexpr Format kernel_details_csv = {
    "kernel_details",
    [](const Source& source) { return find_header(source, "Name").has_value(); },
    [](const Source& source, Builder& builder) { KernelTableReader(source, "Name", builder).read(); },
};

constexpr Format op_summary_csv = {
    "Ascend op_summary",
    [](const Source& source) { return find_header(source, "Op Name").has_value(); },
    [](const Source& source, Builder& builder) { KernelTableReader(source, "Op Name", builder).read(); },
};

}  // namespace axfuse::trace
