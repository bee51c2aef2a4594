#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace axfuse {

/// The 32-bit Mersenne Twister, from a state that another generator hands over and takes back.
struct Twister {
  static constexpr int size = 624;

  std::array<uint32_t, size> words{};
  int used = size;

  /// Each result is 1 with this probability. It takes two words, the high one first, for the 53 bits of a fraction.
  void draw(std::span<uint8_t> results, double probability);
  /// Each result is uniform in [0, 1). It takes the low 24 bits of one word.
  void draw(std::span<float> results);

  /// How many words are left before the next refill, which is done now if there are none.
  size_t words_at_hand();
  uint32_t next();
};

}  // namespace axfuse
