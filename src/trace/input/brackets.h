#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace axfuse::trace {

/// Finds the brackets and braces of JSON that are outside its strings, in text that arrives in parts. It looks at 64
/// bytes at once, because it is the one step of reading that cannot run in parallel.
class BracketScanner {
 public:
  /// Calls `visit` with the position of each in `text`.
  template <typename Visit>
  void scan(std::string_view text, Visit visit) {
    size_t start = 0;
    for (; start + block <= text.size(); start += block) {
      scan_block(text.data() + start, block, [&](int k) { visit(start + k); });
    }
    if (start == text.size()) return;
    std::array<char, block> last{};
    const size_t count = text.copy(last.data(), block, start);
    scan_block(last.data(), static_cast<int>(count), [&](int k) { visit(start + k); });
  }

  [[nodiscard]] bool in_string() const { return in_string_; }

 private:
  static constexpr int block = 64;

  /// One bit for each byte that passes the test. The first loop is written for the vectoriser.
  template <typename Test>
  static uint64_t bits_where(const char* letters, Test test) {
    static_assert(std::endian::native == std::endian::little);
    std::array<uint8_t, block> flags;
    for (int k = 0; k < block; ++k) flags[k] = test(static_cast<uint8_t>(letters[k]));
    uint64_t bits = 0;
#pragma GCC unroll 8
    for (int k = 0; k < block; k += 8) {
      uint64_t eight = 0;
      std::memcpy(&eight, &flags[k], sizeof eight);
      bits |= (eight * 0x0102040810204080 >> 56) << k;  // the product gathers the low bits in its top byte
    }
    return bits;
  }

  template <typename Visit>
  void scan_block(const char* letters, int count, Visit visit) {
    uint64_t quotes = bits_where(letters, [](uint8_t letter) { return letter == '"'; });
    // `[\]` and `{|}` are neighbours in ASCII, and one bit apart.
    uint64_t marks = bits_where(letters, [](uint8_t letter) { return static_cast<uint8_t>((letter | 32) - '{') < 3; });
    const auto ignore = [&](int k) {
      quotes &= ~(uint64_t{1} << k);
      marks &= ~(uint64_t{1} << k);
    };
    if (escaped_) ignore(0);
    escaped_ = false;
    while (marks != 0) {
      const int k = std::countr_zero(marks);
      marks &= marks - 1;
      if (letters[k] == '\\') {
        escaped_ = k + 1 == count;
        if (!escaped_) ignore(k + 1);
      } else if (letters[k] != '|' && in_string_ == is_odd(quotes << (block - 1 - k))) {
        visit(k);
      }
    }
    in_string_ ^= is_odd(quotes);
  }

  static bool is_odd(uint64_t bits) { return __builtin_parityll(bits) != 0; }

  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace axfuse::trace
