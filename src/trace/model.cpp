#include "trace/model.h"

#include <algorithm>

#include "trace/error.h"
#include "trace/limits.h"

namespace axfuse::trace {

std::pair<int64_t, int64_t> extent(const Trace& trace) {
  int64_t first = limits::time;
  int64_t last = -limits::time;
  for (const auto* events : trace.lists()) {
    for (const Event& event : *events) {
      first = std::min(first, event.start);
      last = std::max(last, event.end());
    }
  }
  return first <= last ? std::pair(first, last) : std::pair<int64_t, int64_t>();
}

int64_t add_times(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum) || sum > limits::time || sum < -limits::time) {
    refuse("a time is out of range: {} ns + {} ns is more than 146 years", a, b);
  }
  return sum;
}

void check_total_time(const Trace& trace) {
  int64_t total = 0;
  for (const auto* events : trace.lists()) {
    for (const Event& event : *events) total = add_times(total, event.duration);
  }
}

void shift_events(Trace& trace, int64_t nanoseconds) {
  if (nanoseconds == 0) return;
  for (auto* events : trace.lists()) {
    for (Event& event : *events) event.start = add_times(add_times(event.end(), nanoseconds), -event.duration);
  }
}

int copy_detail(Trace& target, const Trace& source, int position) {
  Detail detail = source.details[position];
  const auto translate = [&](Text& text) { text = target.texts.add(source.texts[text]); };
  for (const DetailText& text : detail_texts) translate(detail.*text.member);
  for (Counter& counter : detail.counters) translate(counter.name);
  return target.add(std::move(detail));
}

void append(Trace& run, Trace part, int rank) {
  std::vector<Text> texts(part.texts.size());
  for (size_t k = 0; k < texts.size(); ++k) texts[k] = run.texts.add(part.texts[static_cast<Text>(k)]);
  const auto translate = [&](Text& text) { text = texts[static_cast<size_t>(text)]; };
  const auto move_past = [](int& position, const auto& earlier) {
    if (position != none) position += static_cast<int>(earlier.size());
  };

  shift_events(part, part.epoch);
  for (auto* events : part.lists()) {
    for (Event& event : *events) {
      translate(event.name);
      translate(event.category);
      move_past(event.track, run.tracks);
      move_past(event.detail, run.details);
      move_past(event.call, run.calls);
      move_past(event.range, run.host_ranges);
    }
  }
  for (size_t k = 0; k < run.lists().size(); ++k) {
    run.lists()[k]->insert(run.lists()[k]->end(), part.lists()[k]->begin(), part.lists()[k]->end());
  }
  for (int k = 0; k < std::ssize(part.details); ++k) copy_detail(run, part, k);
  for (Track& track : part.tracks) {
    if (track.rank == none) track.rank = rank;
    run.add(std::move(track));
  }
  if (run.files.empty()) {
    run.format = part.format;
    run.peaks = part.peaks;
  }
  run.files.insert(run.files.end(), part.files.begin(), part.files.end());
  run.unpaired_markers += part.unpaired_markers;
  for (const std::string& note : part.notes) run.notes.push_back(as_utf8(part.files.front()) + ": " + note);
}

}  // namespace axfuse::trace
