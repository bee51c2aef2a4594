#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace axfuse::trace {

/// A string in a trace's `Texts`. Equal strings have equal ids.
enum class Text : uint32_t { empty };  // NOLINT(performance-enum-size): the ids are not enumerated

class Texts {
 public:
  Texts() { add(""); }
  Texts(Texts&&) noexcept = default;
  Texts& operator=(Texts&&) noexcept = default;

  /// Stores `as_utf8(text)`, so all that is written from a trace is valid.
  Text add(std::string_view text);

  [[nodiscard]] const std::string& operator[](Text text) const { return strings_[static_cast<size_t>(text)]; }
  [[nodiscard]] size_t size() const { return strings_.size(); }

 private:
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, Text> ids_;
};

inline bool is_blank(char letter) { return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t'; }
inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  return text;
}

inline bool mentions(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// What is not UTF-8 gets escapes such as `\xb5`.
[[nodiscard]] std::string as_utf8(std::string_view text);
[[nodiscard]] std::string lower_case(std::string_view text);
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);

/// The start of a value from a file, in quotes and on one line, for an error message.
[[nodiscard]] std::string excerpt(std::string_view text);

}  // namespace axfuse::trace
