#include "trace/output/json_writer.h"

#include <fmt/format.h>

#include <cmath>

namespace axfuse::trace {

std::string Microseconds::text() const {
  const int64_t size = std::abs(nanoseconds);
  return fmt::format("{}{}.{:03}", nanoseconds < 0 ? "-" : "", size / 1000, size % 1000);
}

void JsonWriter::token(std::string_view text) {
  if (text_.size() >= sink_bytes) {
    sink_(text_);
    text_.clear();
  }
  if (needs_comma_) text_ += ',';
  text_ += text;
  needs_comma_ = true;
}

void JsonWriter::value(std::string_view text) {
  token("\"");
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || letter == '<') {
      text_ += fmt::format("\\u{:04x}", byte);
      continue;
    }
    if (letter == '"' || letter == '\\') text_ += '\\';
    text_ += letter;
  }
  text_ += '"';
}

void JsonWriter::value(double number) { token(std::isfinite(number) ? fmt::to_string(number) : "null"); }

void JsonWriter::value(int64_t number) { token(fmt::format_int(number).c_str()); }

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

void JsonWriter::open(char bracket) {
  token({&bracket, 1});
  needs_comma_ = false;
  ++depth_;
}

void JsonWriter::close(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
  if (--depth_ == 0) sink_(text_);
}

}  // namespace axfuse::trace
