// What differs between the chip and the simulator: the simulator's side. It has no bfloat16, compares into whole
// elements, does not round a float to a float, and overwrites where a store should add. These follow the chip.

#ifdef __CPU_SIM
#include <bit>
#include <cmath>
#include <thread>

#define LAUNCH(kernel, passed) simulate(2 * blocks, report, [&] { kernel passed; })

inline thread_local int64_t simulated_core, simulated_cores, *simulated_report;

/// The simulator keeps a unified buffer for each thread, which a thread for the launch gives back.
template <typename Kernel>
void simulate(int cores, int64_t* report, Kernel kernel) {
  std::thread([&] {
    simulated_cores = cores;
    simulated_report = report;
    // The chip promises no order, and no zeros in the buffer.
    for (simulated_core = cores - 1; simulated_core >= 0; --simulated_core) {
      std::memset(NPUMemoryModel::Instance().GetUBBase(), 0xff, 192 * 1024);
      kernel();
    }
  }).join();
}

inline int64_t this_core() { return simulated_core; }
inline int64_t core_count() { return simulated_cores; }
inline void enter_kernel() {}

inline void fail(int64_t failure, int64_t value) {
  if (failure >= simulated_report[0]) return;
  simulated_report[0] = failure;
  simulated_report[1] = value;
}

template <typename T>
T* elements(int address) {
  return reinterpret_cast<T*>(NPUMemoryModel::Instance().GetUBBase() + address);
}

struct bf16 {
  uint16_t bits;

  bf16(float x) {
    const auto wide = std::bit_cast<uint32_t>(x);
    bits = x != x ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <typename To, typename From, int count>
void tcvt(int to, int from, RoundMode rounding) {
  To* result = elements<To>(to);
  const From* value = elements<From>(from);
  if constexpr (std::is_same_v<To, From>) {
    for (int k = 0; k < count; ++k) result[k] = applyRoundingToIntegral(value[k], rounding);
  } else if constexpr (std::is_same_v<To, bf16> || std::is_same_v<From, bf16>) {
    for (int k = 0; k < count; ++k) result[k] = value[k];
  } else {
    convert<To, From, count>(to, from, rounding);
  }
}

template <typename T, int count>
void tcmp(int to, int first, int second, CmpMode mode) {
  uint8_t* mask = elements<uint8_t>(to);
  const T* a = elements<T>(first);
  const T* b = elements<T>(second);
  std::memset(mask, 0, count / 8);
  for (int k = 0; k < count; ++k)
    mask[k / 8] |= (mode == CmpMode::EQ ? a[k] == b[k] : (mode == CmpMode::LT ? a[k] < b[k] : a[k] <= b[k])) << k % 8;
}

template <typename T, int tile_rows, int tile_columns>
void tstore_add(int address, uint8_t* base, int64_t offset, int rows, int columns, int64_t pitch) {
  const T* tile = elements<T>(address);
  for (int r = 0; r < rows; ++r) {
    T* row = reinterpret_cast<T*>(base) + offset + r * pitch;
    for (int c = 0; c < columns; ++c) row[c] = row[c] + tile[r * tile_columns + c];
  }
}
#endif
