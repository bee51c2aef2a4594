#include "trace/input/csv_rows.h"

#include <csv.h>

#include <algorithm>

#include "trace/error.h"
#include "trace/limits.h"
#include "trace/text.h"

namespace axfuse::trace {
namespace {

/// Collects what libcsv's callbacks report, so that no exception has to pass through the library.
struct RowCollector {
  std::vector<CsvRow> finished;
  CsvRow current;
  bool after_return = false;

  static void on_cell(void* letters, size_t size, void* self) {
    static_cast<RowCollector*>(self)->current.cells.emplace_back(trimmed({static_cast<const char*>(letters), size}));
  }

  static void on_line_end(int letter, void* self) { static_cast<RowCollector*>(self)->end_row(letter); }

  void end_row(int letter) {
    const bool completes_crlf = letter == '\n' && after_return && current.cells.empty();
    after_return = letter == '\r';
    if (completes_crlf) return;
    current.terminated = letter != -1;
    if (std::ranges::any_of(current.cells, [](const std::string& cell) { return !cell.empty(); })) {
      finished.push_back(current);
    }
    current.cells.clear();
    ++current.number;
  }
};

bool is_formula(std::string_view text) {
  const size_t start = text.find_first_not_of("' \t\r\n");
  return start != std::string_view::npos && mentions("=+-@", text.substr(start, 1));
}

}  // namespace

void read_csv_rows(InputFile& file, char delimiter, const std::function<bool(const CsvRow&)>& visit,
                   size_t most_bytes) {
  constexpr size_t most_columns = 16384;
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, delimiter);
  std::string buffer(size_t{1} << 16, '\0');
  csv_set_blk_size(&parser, buffer.size());

  RowCollector rows;
  size_t row_bytes = 0;
  for (bool first = true, more = true; more; first = false) {
    std::string_view text(buffer.data(), file.read(buffer.data(), buffer.size()));
    more = !text.empty();
    if (first && text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    const int64_t row_before = rows.current.number;
    if (!more) {
      csv_fini(&parser, RowCollector::on_cell, RowCollector::on_line_end, &rows);
    } else if (csv_parse(&parser, text.data(), text.size(), RowCollector::on_cell, RowCollector::on_line_end, &rows) !=
               text.size()) {
      refuse("row {}: {}", rows.current.number, csv_strerror(csv_error(&parser)));
    }
    for (const CsvRow& row : rows.finished) {
      if (!visit(row)) return;
    }
    rows.finished.clear();
    if (text.size() >= most_bytes) return;
    most_bytes -= text.size();
    row_bytes = rows.current.number == row_before ? row_bytes + text.size() : 0;
    if (row_bytes > limits::record_bytes || rows.current.cells.size() > most_columns) {
      refuse("row {} is past the limit of {} MiB or {} columns", rows.current.number,
             limits::record_bytes / limits::mebibyte, most_columns);
    }
  }
}

std::string shielded_cell(std::string_view text) { return (is_formula(text) ? "'" : "") + std::string(text); }

std::string_view unshielded_cell(std::string_view cell) {
  return cell.starts_with('\'') && is_formula(cell) ? cell.substr(1) : cell;
}

}  // namespace axfuse::trace
