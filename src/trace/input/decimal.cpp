#include "trace/input/decimal.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "trace/text.h"

namespace axfuse::trace {
namespace {

std::string_view take_digits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

bool take_letter(std::string_view& text, char letter) {
  if (!text.starts_with(letter)) return false;
  text.remove_prefix(1);
  return true;
}

int take_sign(std::string_view& text) {
  if (take_letter(text, '-')) return -1;
  take_letter(text, '+');
  return 1;
}

}  // namespace

std::optional<int64_t> parse_scaled(std::string_view text, int power) {
  const int sign = take_sign(text);
  const std::string_view whole = take_digits(text);
  const std::string_view fraction = take_letter(text, '.') ? take_digits(text) : std::string_view();
  if (whole.empty() && fraction.empty()) return {};
  if (take_letter(text, 'e') || take_letter(text, 'E')) {
    const int exponent_sign = take_sign(text);
    const std::string_view digits = take_digits(text);
    if (digits.empty() || digits.size() > 3) return {};
    power += exponent_sign * static_cast<int>(*parse_scaled(digits));
  }
  if (!text.empty()) return {};

  const int64_t whole_count = std::ssize(whole);
  const int64_t count = whole_count + std::ssize(fraction);
  const auto digit = [&](int64_t k) {
    return k < 0 || k >= count ? 0 : (k < whole_count ? whole[k] : fraction[k - whole_count]) - '0';
  };
  const int64_t kept = whole_count + power;
  int64_t value = 0;
  for (int64_t k = 0; k < kept; ++k) {
    if (value >= std::numeric_limits<int64_t>::max() / 10) return {};
    value = value * 10 + (k < whole_count ? whole[k] - '0' : digit(k));
  }
  if (kept >= count) return sign * value;
  bool tie_goes_up = value % 2 == 1;
  for (int64_t k = kept + 1; k < count; ++k) tie_goes_up |= digit(k) != 0;
  return sign * (value + (digit(kept) > 5 || (digit(kept) == 5 && tie_goes_up) ? 1 : 0));
}

std::optional<double> parse_real(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return {};
  return value;
}

}  // namespace axfuse::trace
