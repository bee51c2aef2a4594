#include "trace/text.h"

#include <simdjson.h>

namespace axfuse::trace {
namespace {

bool is_utf8(std::string_view text) { return text.empty() || simdjson::validate_utf8(text); }

std::string escaped_to_ascii(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= ' ' && byte <= '~') {
      result += letter;
    } else {
      result += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    }
  }
  return result;
}

}  // namespace

std::string as_utf8(std::string_view text) { return is_utf8(text) ? std::string(text) : escaped_to_ascii(text); }

Text Texts::add(std::string_view text) {
  if (const auto known = ids_.find(text); known != ids_.end()) return known->second;
  if (!is_utf8(text)) return add(escaped_to_ascii(text));
  const auto id = static_cast<Text>(strings_.size());
  ids_.emplace(strings_.emplace_back(text), id);
  return id;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string excerpt(std::string_view text) {
  constexpr size_t longest = 40;
  return "'" + escaped_to_ascii(text.substr(0, longest)) + (text.size() > longest ? "...'" : "'");
}

}  // namespace axfuse::trace
