#pragma once

#include <string>
#include <string_view>

#include "trace/input/brackets.h"
#include "trace/input/file.h"

namespace axfuse::trace {

/// A JSON array of some of a file's events, in a buffer that can be used again.
struct JsonPiece {
  /// Room after the text, which simdjson reads into.
  static constexpr size_t padding = 64;

  std::string buffer;
  std::string_view text;
  /// Where the text starts in the unpacked file.
  int64_t offset = 0;
};

/// Cuts the events of a Chrome trace into pieces that parse on their own, so that the file is never in memory as a
/// whole. The events are the top array, or the top object's `traceEvents`.
class JsonCutter {
 public:
  JsonCutter(InputFile& file, size_t piece_bytes) : file_(file), piece_bytes_(piece_bytes) {}

  /// False once the file has ended.
  bool next(JsonPiece& piece);

  /// The document without its events. It is complete once the file has ended.
  [[nodiscard]] const std::string& envelope() const { return envelope_; }

 private:
  enum class Place : uint8_t { before_events, in_events, after_events };

  bool cut(JsonPiece& piece, size_t size, size_t fresh);
  [[nodiscard]] bool opens_events(std::string_view before) const;
  void check_limits() const;
  void check_end() const;
  [[noreturn]] void refuse_ending() const;

  InputFile& file_;
  size_t piece_bytes_;
  BracketScanner scanner_;
  Place place_ = Place::before_events;
  bool opened_ = false;
  int depth_ = 0;
  int events_depth_ = 0;
  int64_t offset_ = 0;
  /// What follows the last whole event. Its first byte stands for the next piece's opening bracket.
  std::string rest_;
  bool needs_comma_ = false;
  std::string envelope_;
};

}  // namespace axfuse::trace
