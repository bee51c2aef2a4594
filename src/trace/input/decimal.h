#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace axfuse::trace {

/// The power of ten that takes microseconds to nanoseconds.
inline constexpr int microseconds = 3;

/// A decimal number times ten to the `power`, rounded half to even. It is exact: epoch times do not fit a double.
/// Nothing if the text is no number or the result does not fit.
[[nodiscard]] std::optional<int64_t> parse_scaled(std::string_view text, int power = 0);

/// Nothing unless the whole text is a finite number.
[[nodiscard]] std::optional<double> parse_real(std::string_view text);

}  // namespace axfuse::trace
