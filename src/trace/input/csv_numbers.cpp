#include "trace/input/csv_numbers.h"

#include <algorithm>
#include <array>

#include "trace/input/decimal.h"
#include "trace/text.h"

namespace axfuse::trace {
namespace {

/// What the cell says if `mark` is the decimal mark, or nothing if it cannot be read so.
std::optional<std::string> read_with_mark(std::string_view cell, char mark) {
  // After the other mark come the apostrophes and the spaces, with and without a break, that also group thousands.
  const std::array<std::string_view, 6> separators = {mark == '.' ? "," : ".", "'", "\u2019", " ", "\u00a0", "\u202f"};
  std::string plain;
  if (cell.starts_with('-') || cell.starts_with('+')) {
    if (cell.front() == '-') plain += '-';
    cell.remove_prefix(1);
  }
  for (bool first = true;; first = false) {
    const std::string_view group = cell.substr(0, std::ranges::find_if_not(cell, is_digit) - cell.begin());
    plain += group;
    cell.remove_prefix(group.size());
    if (!first && group.size() != 3) return {};
    const auto separator =
        std::ranges::find_if(separators, [&](std::string_view one) { return cell.starts_with(one); });
    if (separator == separators.end()) break;
    if (first && (group.empty() || group.size() > 3 || group.front() == '0')) return {};
    cell.remove_prefix(separator->size());
  }
  if (cell.starts_with(mark)) {
    plain += '.';
    cell.remove_prefix(1);
  }
  plain += cell;
  return parse_real(plain) ? std::optional(plain) : std::nullopt;
}

}  // namespace

std::optional<char> proven_decimal_mark(std::string_view cell) {
  const bool with_point = read_with_mark(cell, '.').has_value();
  if (with_point == read_with_mark(cell, ',').has_value()) return {};
  return with_point ? '.' : ',';
}

bool is_ambiguous_number(std::string_view cell) { return plain_number(cell, '.') != plain_number(cell, ','); }

std::string plain_number(std::string_view cell, char decimal_mark) {
  if (auto plain = read_with_mark(cell, decimal_mark)) return *plain;
  return read_with_mark(cell, decimal_mark == '.' ? ',' : '.').value_or(std::string(cell));
}

}  // namespace axfuse::trace
