#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace axfuse {

/// A fault inside the compiler, as opposed to one in the user's program.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw InternalError(fmt::format(message, std::forward<Args>(args)...));
}

inline void require(bool holds, const char* rule) {
  if (!holds) throw InternalError(rule);
}

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

template <typename Range, typename Function>
auto transformed(const Range& range, Function function) {
  std::vector<std::decay_t<decltype(function(*std::begin(range)))>> result;
  result.reserve(std::size(range));
  for (const auto& item : range) result.push_back(function(item));
  return result;
}

template <typename Range, typename Predicate>
auto filtered(const Range& range, const Predicate& keep) {
  std::vector<typename Range::value_type> result;
  std::ranges::copy_if(range, std::back_inserter(result), keep);
  return result;
}

template <typename Range, typename Item>
bool contains(const Range& range, const Item& item) {
  return std::ranges::find(range, item) != std::end(range);
}

template <typename Range, typename Item>
int position_of(const Range& range, const Item& item) {
  return static_cast<int>(std::ranges::find(range, item) - std::begin(range));
}

template <typename Item>
void add_unique(std::vector<Item>& items, const Item& item) {
  if (!contains(items, item)) items.push_back(item);
}

/// The size as the `int` that ids and axis numbers use.
template <typename Range>
int length(const Range& range) {
  return static_cast<int>(std::size(range));
}

// Sizes double as int64 tensor values, which wrap.
inline int64_t wrapping_add(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
inline int64_t wrapping_mul(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

/// 0, 1, ..., count - 1.
inline std::vector<int> count_to(int count) {
  std::vector<int> result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

}  // namespace axfuse
