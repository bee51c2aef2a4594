#include "runtime/twister.h"

#include <algorithm>
#include <cmath>

#ifdef __x86_64__
#define AXFUSE_WIDEST_VECTORS __attribute__((target_clones("default", "avx2", "avx512f")))
#else
#define AXFUSE_WIDEST_VECTORS
#endif

namespace axfuse {
namespace {

constexpr int size = Twister::size;
constexpr int middle = 397;
/// Of the 53 bits of a fraction, those in its first word.
constexpr uint32_t high_bits = (1U << 21) - 1;

uint32_t twisted(uint32_t word, uint32_t next, uint32_t far) {
  return far ^ (((word & 0x80000000U) | (next & 0x7fffffffU)) >> 1) ^ (-(next & 1U) & 0x9908b0dfU);
}

uint32_t tempered(uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c5680U;
  word ^= (word << 15) & 0xefc60000U;
  return word ^ (word >> 18);
}

AXFUSE_WIDEST_VECTORS void refill(uint32_t* words) {
  for (int k = 0; k < size - middle; ++k) words[k] = twisted(words[k], words[k + 1], words[k + middle]);
  for (int k = size - middle; k < size - 1; ++k) words[k] = twisted(words[k], words[k + 1], words[k + middle - size]);
  words[size - 1] = twisted(words[size - 1], words[0], words[middle - 1]);
}

/// Judges each pair of words by the first. Returns false if the second matters for some.
AXFUSE_WIDEST_VECTORS bool compare_high_words(const uint32_t* __restrict words, std::span<uint8_t> results,
                                              int32_t limit) {
  int ties = 0;
  for (size_t k = 0; k < results.size(); ++k) {
    const auto high = static_cast<int32_t>(tempered(words[2 * k]) & high_bits);
    results[k] = static_cast<uint8_t>(high < limit);
    ties |= static_cast<int>(high == limit);
  }
  return ties == 0;
}

AXFUSE_WIDEST_VECTORS void make_fractions(const uint32_t* words, std::span<float> results) {
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = static_cast<float>(static_cast<int32_t>(tempered(words[k]) & 0xffffffU)) * 0x1p-24F;
}

}  // namespace

size_t Twister::words_at_hand() {
  if (used == size) refill(words.data()), used = 0;
  return size - used;
}

uint32_t Twister::next() {
  words_at_hand();
  return tempered(words[used++]);
}

void Twister::draw(std::span<uint8_t> results, double probability) {
  const auto limit = static_cast<uint64_t>(std::ceil(std::ldexp(probability, 53)));
  while (!results.empty()) {
    // A pair may have one word on each side of a refill.
    const size_t pairs = words_at_hand() / 2;
    const std::span run = results.first(std::clamp<size_t>(pairs, 1, results.size()));
    results = results.subspan(run.size());
    if (pairs > 0 && compare_high_words(&words[used], run, static_cast<int32_t>(limit >> 32))) {
      used += 2 * static_cast<int>(run.size());
      continue;
    }
    for (uint8_t& result : run) {
      const uint64_t high = next() & high_bits;
      result = static_cast<uint8_t>((high << 32 | next()) < limit);
    }
  }
}

void Twister::draw(std::span<float> results) {
  while (!results.empty()) {
    const std::span run = results.first(std::min(words_at_hand(), results.size()));
    results = results.subspan(run.size());
    make_fractions(&words[used], run);
    used += static_cast<int>(run.size());
  }
}

}  // namespace axfuse
