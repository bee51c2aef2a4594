// The parts whose faults small files would not show. tests/python/test_trace_*.py test whole files.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <random>

#include "trace/builder.h"
#include "trace/input/decimal.h"
#include "trace/input/json.h"

namespace axfuse::trace {
namespace {

TEST(Decimal, IsExactAndRoundsHalfToEven) {
  const std::pair<const char*, int64_t> cases[] = {{"1704161511420306.491", 1704161511420306491},
                                                   {"0.0005", 0},
                                                   {"0.0015", 2},
                                                   {"0.00050001", 1},
                                                   {"-2.0025", -2002},
                                                   {"1.5e-3", 2},
                                                   {"1.7E+15", 1700000000000000000},
                                                   {".5", 500},
                                                   {"7.", 7000},
                                                   {"6e-999", 0},
                                                   {"0e999", 0}};
  for (const auto& [text, nanoseconds] : cases) EXPECT_EQ(parse_scaled(text, microseconds), nanoseconds) << text;
  for (const char* text : {"", ".", "-", "1e", "1.2.3", "0x10", "nan", "1 ", "1e16", "9999999999999999999999"}) {
    EXPECT_FALSE(parse_scaled(text, microseconds)) << text;
  }
}

TEST(Json, GivesTheSameEventsAtAnyPieceSize) {
  std::mt19937 random(0);
  std::vector<std::string> names(60);
  std::string text = R"({"note": "\"traceEvents\": [", "nested": {"traceEvents": [{}]}, "traceEvents" : [ )";
  for (std::string& name : names) {
    text += &name == names.data() ? "" : " ,\n";
    text += R"({"args": {"list": [{"a": 1}, {"name": [2]}]}, "name": ")";
    for (size_t length = random() % 90; length > 0; --length) {
      name += "\\\\\"\"[]{}|,x"[random() % 11];
      if (name.back() == '\\' || name.back() == '"') text += '\\';
      text += name.back();
    }
    text += "\"}";
  }
  text += R"( ], "after": [1]})";
  const std::unique_ptr<FILE, int (*)(FILE*)> stored(std::tmpfile(), std::fclose);
  std::fputs(text.c_str(), stored.get());
  std::fflush(stored.get());

  for (const size_t piece_bytes : {1, 2, 3, 7, 63, 64, 65, 128, 129, 1000, 100000}) {
    InputFile file("/proc/self/fd/" + std::to_string(fileno(stored.get())), {});
    std::vector<std::string> found;
    const auto collect = [&](const JsonEvent& event) { found.emplace_back(event.name); };
    const JsonObject envelope(read_json_events(file, collect, piece_bytes));
    EXPECT_EQ(found, names) << piece_bytes;
    EXPECT_EQ(envelope["traceEvents"], "[]");
    EXPECT_EQ(envelope["after"], "[1]");
  }
}

TEST(Links, FindTheLatestRangeAroundEachCall) {
  std::mt19937 random(0);
  const auto below = [&](int bound) { return static_cast<int64_t>(random() % bound); };
  Builder builder;
  for (int64_t k = 0; k < 500; ++k) {
    const int64_t range = below(3000);
    const int64_t call = below(3000);
    builder.add(builder.trace.host_ranges, range, range + below(60), {.track = builder.host_thread(1, below(3))});
    builder.add(builder.trace.calls, call, call + below(20),
                {.correlation = k, .track = builder.host_thread(1, below(3))});
    builder.add(builder.trace.kernels, range, range, {.correlation = k, .track = builder.device_stream("GPU", 0, 0)});
  }
  const Trace trace = std::move(builder).finish();

  for (const auto* events : trace.lists()) EXPECT_TRUE(std::ranges::is_sorted(*events, starts_before));
  for (const Event& kernel : trace.kernels) {
    const Event& call = trace.calls.at(kernel.call);
    ASSERT_EQ(call.correlation, kernel.correlation);
    int innermost = none;
    for (int k = 0; k < std::ssize(trace.host_ranges); ++k) {
      const Event& range = trace.host_ranges[k];
      if (range.track == call.track && range.start <= call.start && call.end() <= range.end()) innermost = k;
    }
    EXPECT_EQ(kernel.range, innermost);
  }
}

}  // namespace
}  // namespace axfuse::trace
