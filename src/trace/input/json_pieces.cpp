#include "trace/input/json_pieces.h"

#include <algorithm>

#include "trace/error.h"
#include "trace/limits.h"
#include "trace/text.h"

namespace axfuse::trace {

bool JsonCutter::next(JsonPiece& piece) {
  while (true) {
    // Reading as much as is carried over keeps the copying linear when one event is longer than a piece.
    const size_t carried = rest_.size();
    const size_t wanted = std::max(piece_bytes_, carried);
    piece.buffer.resize(std::max(piece.buffer.size(), carried + wanted + 1 + JsonPiece::padding));
    rest_.copy(piece.buffer.data(), carried);
    const size_t count = file_.read(piece.buffer.data() + carried, wanted);
    if (count == 0) break;
    offset_ += static_cast<int64_t>(count);
    const bool has_events = cut(piece, carried + count, carried);
    check_limits();
    if (has_events) return true;
  }
  check_end();
  if (envelope_.starts_with(byte_order_mark)) envelope_.erase(0, byte_order_mark.size());
  return false;
}

/// Of the `size` bytes in the buffer, those from `fresh` on are new.
bool JsonCutter::cut(JsonPiece& piece, size_t size, size_t fresh) {
  char* const letters = piece.buffer.data();
  const std::string_view all(letters, size);
  size_t first = 0;  // the opening bracket
  size_t last = 0;   // one past the last whole event
  size_t kept = 0;   // outside the events, what the envelope already has
  scanner_.scan(all.substr(fresh), [&](size_t position) {
    const size_t k = fresh + position;
    if (depth_ == 0 && std::exchange(opened_, true)) refuse_ending();
    if (letters[k] == '{' || letters[k] == '[') {
      if (++depth_ > limits::json_depth)
        refuse("the JSON nests deeper than the limit of {} levels", limits::json_depth);
      if (place_ != Place::before_events || depth_ > 2 || letters[k] != '[') return;
      envelope_ += all.substr(kept, k - kept);
      kept = k;
      if (!opens_events(envelope_)) return;
      envelope_ += '[';
      place_ = Place::in_events;
      events_depth_ = depth_;
      first = k;
    } else if (--depth_ <= events_depth_ && place_ == Place::in_events) {
      last = k + 1;
      if (depth_ == events_depth_) return;
      place_ = Place::after_events;
      last = kept = k;
    }
  });

  if (place_ == Place::in_events) {
    rest_.assign("[").append(all.substr(std::max(last, first + 1)));
  } else {
    rest_.clear();
    envelope_ += all.substr(kept);
  }
  const size_t content = all.find_first_not_of(" \t\r\n", first + 1);
  if (content >= last) return false;
  piece.offset = offset_ - static_cast<int64_t>(size - first);
  if (needs_comma_) {
    if (letters[content] != ',') refuse("the JSON is malformed: a comma is missing after byte {}", piece.offset);
    letters[content] = ' ';
  }
  needs_comma_ = true;
  letters[last] = ']';
  piece.text = {letters + first, last + 1 - first};
  return true;
}

bool JsonCutter::opens_events(std::string_view before) const {
  if (depth_ == 1) return true;
  while (!before.empty() && (is_blank(before.back()) || before.back() == ':')) before.remove_suffix(1);
  return before.ends_with("\"traceEvents\"");
}

void JsonCutter::check_limits() const {
  constexpr size_t limit = limits::record_bytes / limits::mebibyte;
  if (rest_.size() > limits::record_bytes) refuse("one event is longer than the limit of {} MiB", limit);
  if (envelope_.size() <= limits::record_bytes) return;
  if (place_ == Place::after_events) refuse("what follows the events is longer than the limit of {} MiB", limit);
  throw ForeignFile(fmt::format("not a trace: JSON with no \"traceEvents\" within the limit of {} MiB", limit));
}

void JsonCutter::check_end() const {
  if (scanner_.in_string() && trimmed(rest_).ends_with('}')) {
    refuse("the JSON is truncated, or a name holds a quote that is not escaped, as PyTorch writes annotations");
  }
  if (depth_ > 0) refuse("the file is truncated: its JSON stops after {} bytes", offset_);
  const std::string_view document = trimmed(envelope_);
  if (place_ == Place::before_events || !(document.ends_with(']') || document.ends_with('}'))) refuse_ending();
}

/// For when the document has ended.
void JsonCutter::refuse_ending() const {
  if (place_ == Place::before_events) throw ForeignFile("not a trace: JSON with no \"traceEvents\"");
  refuse("more text follows the end of the JSON");
}

}  // namespace axfuse::trace
