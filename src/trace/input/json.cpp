#include "trace/input/json.h"

#include <simdjson.h>

#include <algorithm>
#include <future>
#include <thread>

#include "trace/error.h"
#include "trace/input/decimal.h"
#include "trace/input/json_pieces.h"
#include "trace/text.h"

namespace axfuse::trace {
namespace {

namespace ondemand = simdjson::ondemand;

static_assert(JsonPiece::padding >= simdjson::SIMDJSON_PADDING);

/// Numbers stay text, because a double would round a time.
std::string_view value_text(ondemand::value& value) {
  const std::string_view token = trimmed(value.raw_json_token());
  if (token.starts_with('[')) return trimmed(value.get_array().value().raw_json());
  if (token.starts_with('{')) return trimmed(value.get_object().value().raw_json());
  if (!token.starts_with('"')) return token == "null" ? std::string_view() : token;
  return mentions(token, "\\") ? value.get_string().value() : token.substr(1, token.size() - 2);
}

/// Compares a key where it lies in the padded text.
struct RawKey {
  const char* letters;

  template <size_t size>
  bool operator==(const char (&name)[size]) const {
    return std::memcmp(letters, name, size - 1) == 0 && letters[size - 1] == '"';
  }
};

std::string_view* event_field(JsonEvent& event, RawKey key) {
  if (key == "ph") return &event.phase;
  if (key == "cat") return &event.category;
  if (key == "name") return &event.name;
  if (key == "pid") return &event.process;
  if (key == "tid") return &event.thread;
  if (key == "ts") return &event.time;
  if (key == "dur") return &event.duration;
  if (key == "id") return &event.id;
  return nullptr;
}

std::string_view* argument_field(JsonEvent& event, RawKey key) {
  if (key == "correlation" || key == "connection_id") return &event.correlation;
  if (key == "Input Dims" || key == "Input dims") return &event.input_shapes;
  if (key == "Input type") return &event.input_types;
  if (key == "Task Type") return &event.task_type;
  if (key == "detail") return &event.detail;
  if (key == "name" || key == "labels") return &event.label;
  if (key == "rank") return &event.rank;
  return nullptr;
}

void parse_event(ondemand::object object, JsonEvent& event) {
  for (ondemand::field field : object) {
    const RawKey key{field.key().raw()};
    if (auto* target = event_field(event, key)) {
      *target = value_text(field.value());
    } else if (key == "args" && field.value().type() == ondemand::json_type::object) {
      for (ondemand::field argument : field.value().get_object()) {
        if (auto* slot = argument_field(event, {argument.key().raw()})) *slot = value_text(argument.value());
      }
    }
  }
  event.time_ns = parse_scaled(trimmed(event.time), microseconds);
  event.duration_ns = parse_scaled(trimmed(event.duration), microseconds);
}

/// One piece on its way through the reader. The events point into the piece and the parser.
struct ParseJob {
  JsonPiece piece;
  ondemand::parser parser;
  std::vector<JsonEvent> events;
  std::future<void> done;

  void parse() {
    events.clear();
    try {
      ondemand::document array = parser.iterate(piece.text, piece.text.size() + JsonPiece::padding);
      for (ondemand::value element : array.get_array()) {
        if (element.type() == ondemand::json_type::object) parse_event(element.get_object(), events.emplace_back());
      }
    } catch (const simdjson::simdjson_error& error) {
      refuse("the JSON is malformed between bytes {} and {}: {}", piece.offset, piece.offset + piece.text.size(),
             error.what());
    }
  }
};

}  // namespace

std::string read_json_events(InputFile& file, const std::function<void(const JsonEvent&)>& visit, size_t piece_bytes) {
  JsonCutter cutter(file, piece_bytes);
  std::vector<ParseJob> jobs(std::clamp(std::thread::hardware_concurrency(), 1U, 4U) + 2);
  bool more = true;
  for (size_t k = 0, running = 0; more || running > 0; ++k) {
    ParseJob& job = jobs[k % jobs.size()];
    if (job.done.valid()) {
      job.done.get();
      --running;
      for (const JsonEvent& event : job.events) visit(event);
    }
    more = more && cutter.next(job.piece);
    if (!more) continue;
    const bool is_short = job.piece.text.size() < piece_bytes / 8;
    job.done = std::async(is_short ? std::launch::deferred : std::launch::async, &ParseJob::parse, &job);
    ++running;
  }
  return cutter.envelope();
}

JsonObject::JsonObject(std::string_view text) {
  if (!trimmed(text).starts_with('{')) return;
  try {
    const simdjson::padded_string padded(text);
    ondemand::parser parser;
    ondemand::document document = parser.iterate(padded);
    for (ondemand::field field : document.get_object()) {
      const std::string_view key = field.unescaped_key();
      members.emplace_back(key, value_text(field.value()));
    }
  } catch (const simdjson::simdjson_error& error) {
    refuse("the JSON is malformed: {}", error.what());
  }
}

std::string_view JsonObject::operator[](std::string_view key) const {
  for (const auto& [name, value] : members) {
    if (name == key) return value;
  }
  return {};
}

}  // namespace axfuse::trace
