// CUDA's built-ins for a kernel that is compiled as ordinary C++. It includes nothing, so that it compiles fast.

#pragma once

/// What the emulated device offers a running thread. The kernel's library gets a pointer to it when it is loaded.
struct Machine {
  struct Position {
    unsigned x, y;
  };
  Position thread, block;
  void (*wait_for_block)();
  /// Waits for the warp, and returns what each of its threads passed.
  const unsigned long long* (*exchange)(unsigned long long value);
  void (*fail)();
};

#ifdef EMULATED_KERNEL

extern "C" {
Machine* machine;

int printf(const char*, ...);
#define MATH(name, ...)                     \
  float name##f(float __VA_OPT__(, float)); \
  double name(double __VA_OPT__(, double));
// clang-format off
MATH(fabs) MATH(sqrt) MATH(floor) MATH(ceil) MATH(trunc) MATH(rint) MATH(exp) MATH(log) MATH(tanh) MATH(erf) MATH(erfc)
MATH(exp2) MATH(expm1) MATH(log2) MATH(log10) MATH(log1p) MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos) MATH(atan)
MATH(sinh) MATH(cosh) MATH(asinh) MATH(acosh) MATH(atanh) MATH(lgamma)
MATH(fmod, 2) MATH(copysign, 2) MATH(pow, 2) MATH(atan2, 2) MATH(hypot, 2) MATH(nextafter, 2)
float fmaf(float, float, float);
// clang-format on
double fma(double, double, double);
}

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one after another.
#define __shared__ static
#define threadIdx machine->thread
#define blockIdx machine->block
#define memcpy __builtin_memcpy
#define __ffs __builtin_ffs
#define __cvta_global_to_generic reinterpret_cast<void*>
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __assertfail(...) machine->fail()

inline void __syncthreads() { machine->wait_for_block(); }
inline void __syncwarp() { machine->exchange(0); }

template <class T>
T __shfl_sync(unsigned, T value, unsigned source, unsigned width = 32) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  const unsigned long long* all = machine->exchange(bits);
  memcpy(&value, all + threadIdx.x % 32 / width * width + source % width, sizeof(T));
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
  return __shfl_sync(mask, value, threadIdx.x ^ distance);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, unsigned width) {
  return __shfl_sync(mask, value, threadIdx.x - (threadIdx.x % width >= distance ? distance : 0), width);
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  const unsigned long long* all = machine->exchange(vote);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < 32; ++lane) votes |= all[lane] << lane;
  return votes;
}

// Threads change only where they wait, so any update is atomic.
#define ATOMIC(name, ...)          \
  template <class T>               \
  T atomic##name(T* at, T value) { \
    const T old = *at;             \
    *at = __VA_ARGS__;             \
    return old;                    \
  }
ATOMIC(Add, old + value)
ATOMIC(Min, value < old ? value : old)
ATOMIC(Max, value > old ? value : old)
template <class T>
T atomicCAS(T* at, T expected, T wanted) {
  return __sync_val_compare_and_swap(at, expected, wanted);
}

// The prelude's instructions in assembly.
inline float widen_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short round_f16(float wide) { return __builtin_bit_cast(unsigned short, _Float16(wide)); }
inline unsigned short round_bf16(float wide) {
  const auto bits = __builtin_bit_cast(unsigned, wide);
  return wide != wide ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline float max_or_nan(float a, float b) { return b != b || b > a ? b : a; }
inline float min_or_nan(float a, float b) { return b != b || b < a ? b : a; }
template <class... Values>
void atomic_add(float* at, Values... values) {
  if (reinterpret_cast<unsigned long long>(at) % (4 * sizeof...(values)) != 0) __builtin_trap();
  ((*at++ += values), ...);
}

#endif
