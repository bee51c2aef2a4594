#include "runtime/twister.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace axfuse {
namespace {

constexpr int size = Twister::size;
constexpr int middle = 397;
using Four = uint32_t __attribute__((vector_size(16)));

template <typename Words>
Words load(const uint32_t* from) {
  Words words;
  std::memcpy(&words, from, sizeof words);
  return words;
}

template <typename Words>
Words twisted(Words word, Words next, Words far) {
  return far ^ (((word & 0x80000000U) | (next & 0x7fffffffU)) >> 1) ^ (-(next & 1U) & 0x9908b0dfU);
}

template <typename Words>
Words tempered(Words word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c5680U;
  word ^= (word << 15) & 0xefc60000U;
  return word ^ (word >> 18);
}

void refill(uint32_t* words) {
  for (int k = 0; k < size;) {
    const int far = (k + middle) % size;
    if (std::max(k + 1, far) + 4 <= size) {
      const Four four = twisted(load<Four>(words + k), load<Four>(words + k + 1), load<Four>(words + far));
      std::memcpy(words + k, &four, sizeof four);
      k += 4;
    } else {
      words[k] = twisted(words[k], words[(k + 1) % size], words[far]);
      ++k;
    }
  }
}

}  // namespace

void Twister::draw(std::span<uint8_t> results, double probability) {
  constexpr uint32_t high_bits = (1U << 21) - 1;
  const auto limit = static_cast<uint64_t>(std::ceil(std::ldexp(probability, 53)));
  const auto high_limit = static_cast<uint32_t>(limit >> 32);
  const auto next = [&] {
    if (used == size) refill(words.data()), used = 0;
    return tempered(words[used++]);
  };
  for (size_t k = 0; k < results.size();) {
    if (k + 4 <= results.size() && used + 8 <= size) {
      const uint32_t* first = &words[used];
      const Four high =
          tempered(__builtin_shufflevector(load<Four>(first), load<Four>(first + 4), 0, 2, 4, 6)) & high_bits;
      // The low words matter only where the high ones tie.
      const auto ties = high == high_limit;
      if ((ties[0] | ties[1] | ties[2] | ties[3]) == 0) {
        for (int lane = 0; lane < 4; ++lane) results[k++] = high[lane] < high_limit;
        used += 8;
        continue;
      }
    }
    const uint64_t high = next() & high_bits;
    results[k++] = (high << 32 | next()) < limit;
  }
}

}  // namespace axfuse
