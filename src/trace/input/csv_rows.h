#pragma once

#include <functional>
#include <string>
#include <vector>

#include "trace/input/file.h"

namespace axfuse::trace {

struct CsvRow {
  /// Without the blanks around them.
  std::vector<std::string> cells;
  /// As a spreadsheet counts.
  int64_t number = 1;
  /// False for a last row that no line break follows.
  bool terminated = true;
};

/// Visits the rows that are not blank, until `visit` returns false or about `most_bytes` have been read.
void read_csv_rows(InputFile& file, char delimiter, const std::function<bool(const CsvRow&)>& visit,
                   size_t most_bytes = SIZE_MAX);

/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
[[nodiscard]] std::string shielded_cell(std::string_view text);
[[nodiscard]] std::string_view unshielded_cell(std::string_view cell);

}  // namespace axfuse::trace
