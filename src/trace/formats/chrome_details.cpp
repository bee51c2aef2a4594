#include "trace/formats/chrome_details.h"

#include "trace/input/decimal.h"

namespace axfuse::trace {
namespace {

/// `[[2, 3], [4]]` becomes `2,3;4`, and `["long int", "float"]` becomes `long int;float`.
std::string flattened_list(std::string_view json) {
  std::string list;
  int depth = 0;
  bool in_string = false;
  for (const char letter : json) {
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      list += letter;
    } else if (letter == '[' || letter == ']') {
      const int level = letter == '[' ? ++depth : depth--;
      if (level > 2) list += letter;
    } else if (!is_blank(letter)) {
      list += letter == ',' && depth == 1 ? ';' : letter;
    }
  }
  return list;
}

}  // namespace

int ChromeDetails::of(const JsonEvent& event) {
  const bool is_own = event.detail.starts_with('{');
  if (!is_own && event.input_shapes.empty()) return none;
  if (is_own) {
    key_.assign(event.detail);
  } else {
    key_.assign(event.input_shapes).append(event.input_types).append(event.name);
  }
  const auto [entry, added] = known_.try_emplace(key_, none);
  if (added) entry->second = trace_.add(is_own ? parse_own(event.detail) : parse_shapes(event));
  return entry->second;
}

Detail ChromeDetails::parse_shapes(const JsonEvent& event) {
  return {.type = trace_.texts.add(event.name),
          .input_shapes = trace_.texts.add(flattened_list(event.input_shapes)),
          .input_types = trace_.texts.add(flattened_list(event.input_types))};
}

Detail ChromeDetails::parse_own(std::string_view json) {
  const JsonObject object(json);
  Detail detail{.bytes = parse_real(object["bytes"]).value_or(0),
                .operations = parse_real(object["operations"]).value_or(0)};
  for (const DetailText& text : detail_texts) detail.*text.member = trace_.texts.add(object[text.key]);
  const JsonObject counters(object["counters"]);
  for (const auto& [name, text] : counters.members) {
    if (const auto value = parse_real(text)) detail.counters.push_back({trace_.texts.add(name), *value});
  }
  return detail;
}

Peaks parse_peaks(std::string_view json) {
  const JsonObject object(json);
  Peaks peaks{.operations_per_second = parse_real(object["operations_per_second"]).value_or(0)};
  const JsonObject bandwidths(object["bytes_per_second"]);
  for (const auto& [bytes_text, rate_text] : bandwidths.members) {
    const double bytes = parse_real(bytes_text).value_or(0);
    const double rate = parse_real(rate_text).value_or(0);
    if (bytes > 0 && rate > 0) peaks.bandwidths[bytes] = rate;
  }
  return peaks;
}

}  // namespace axfuse::trace
