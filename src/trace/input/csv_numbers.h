#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace axfuse::trace {

/// The decimal mark that a number proves its file to have: `.` or `,`. Nothing for `12`, and for `1,234`, which could
/// be either a fraction or a thousand.
[[nodiscard]] std::optional<char> proven_decimal_mark(std::string_view cell);

/// Whether the cell's value depends on its file's decimal mark.
[[nodiscard]] bool is_ambiguous_number(std::string_view cell);

/// The number with a decimal point and without marks between its thousands. `decimal_mark` settles an ambiguous one.
/// What is no number stays no number.
[[nodiscard]] std::string plain_number(std::string_view cell, char decimal_mark);

}  // namespace axfuse::trace
