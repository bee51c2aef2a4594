#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace axfuse::trace {

/// Takes a document's text, a part at a time.
using Sink = std::function<void(std::string_view)>;

/// How much a writer gathers before it calls its sink.
inline constexpr size_t sink_bytes = size_t{1} << 20;

/// A time that is written as exact microseconds.
struct Microseconds {
  int64_t nanoseconds;

  [[nodiscard]] std::string text() const;
};

/// Writes one JSON value, which has reached the sink when its last bracket closes. Strings have no `<`, so the text
/// can stand in an HTML script element.
class JsonWriter {
 public:
  explicit JsonWriter(Sink sink) : sink_(std::move(sink)) {}

  void value(std::string_view text);
  void value(double number);
  void value(int64_t number);
  void value(int number) { value(int64_t{number}); }
  void value(Microseconds time) { token(time.text()); }
  void null() { token("null"); }

  JsonWriter& key(std::string_view name);

  template <typename Value>
  void field(std::string_view name, const Value& content) {
    key(name).value(content);
  }

  template <typename Members>
  void object(Members write_members) {
    open('{');
    write_members();
    close('}');
  }

  template <typename Items>
  void array(Items write_items) {
    open('[');
    write_items();
    close(']');
  }

  template <typename Range>
  void values(const Range& items) {
    array([&] {
      for (const auto& item : items) value(item);
    });
  }

  /// An array with an object for each item.
  template <typename Range, typename Members>
  void objects(const Range& items, Members write_members) {
    array([&] {
      for (const auto& item : items) object([&] { write_members(item); });
    });
  }

 private:
  void token(std::string_view text);
  void open(char bracket);
  void close(char bracket);

  Sink sink_;
  std::string text_;
  int depth_ = 0;
  bool needs_comma_ = false;
};

}  // namespace axfuse::trace
