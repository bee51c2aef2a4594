// What generated kernels call. It includes nothing, because CUDA's headers would take most of the compile time.
// Outside NVRTC, the emulation that the tests build supplies CUDA's built-ins and the first section.

using u8 = unsigned char;
using i8 = signed char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

#define INLINE __device__ __forceinline__

#ifdef __CUDA_ARCH__
INLINE f32 widen_f16(u16 bits) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}
INLINE u16 round_f16(f32 wide) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
  return bits;
}
INLINE u16 round_bf16(f32 wide) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(wide));
  return bits;
}
INLINE f32 max_or_nan(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE f32 min_or_nan(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
// Compute capability 9.0 and later.
INLINE void atomic_add(f32* at, f32 a, f32 b) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(at)), "f"(a), "f"(b) : "memory");
}
INLINE void atomic_add(f32* at, f32 a, f32 b, f32 c, f32 d) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(at)), "f"(a), "f"(b),
               "f"(c), "f"(d)
               : "memory");
}
#endif

// Types

template <class T>
constexpr bool is_real = T(0.5) > 0 && T(0.5) < 1;

template <int Bytes>
struct WordOf {
  using type = u32;
};
template <>
struct WordOf<8> {
  using type = u64;
};
/// The unsigned type that registers hold a `T` in.
template <class T>
using Word = typename WordOf<sizeof(T)>::type;
/// Integer arithmetic is unsigned, so that it wraps.
INLINE f32 wrapping(f32 value) { return value; }
INLINE f64 wrapping(f64 value) { return value; }
template <class T>
INLINE Word<T> wrapping(T value) {
  return value;
}

template <class To, class From>
INLINE To bitcast(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

INLINE f32 widened(f16 value) { return widen_f16(value.bits); }
INLINE f32 widened(bf16 value) { return __uint_as_float(u32(value.bits) << 16); }
template <class T>
INLINE T widened(T value) {
  return value;
}

template <class To>
struct Convert {
  template <class From>
  static INLINE To from(From value) {
    // Narrow integers wrap through a wide one, as in PyTorch.
    if constexpr (is_real<From> && sizeof(To) < 4 && To(2) == 2) return To(i64(value));
    return To(value);
  }
};
template <>
struct Convert<f16> {
  static INLINE f16 from(f32 value) { return {round_f16(value)}; }
};
template <>
struct Convert<bf16> {
  static INLINE bf16 from(f32 value) { return {round_bf16(value)}; }
};
template <class To, class From>
INLINE To cast(From value) {
  return Convert<To>::from(widened(value));
}

// The elementwise primitives that are not library functions

#define UNARY(name, result)       \
  template <class T>              \
  INLINE auto op_##name(T a)->T { \
    return result;                \
  }
#define BINARY(name, result)           \
  template <class T>                   \
  INLINE auto op_##name(T a, T b)->T { \
    return result;                     \
  }
UNARY(neg, -wrapping(a))
UNARY(abs, a < 0 ? op_neg(a) : a)
UNARY(bit_not, a ^ T(-1))
BINARY(add, wrapping(a) + wrapping(b))
BINARY(sub, wrapping(a) - wrapping(b))
BINARY(mul, wrapping(a) * wrapping(b))
// PyTorch's CUDA kernels leave a zero divisor unreported, and its result unspecified.
BINARY(div, b == 0 ? T(-1) : (T(-1) < 0 && b == T(-1) ? op_neg(a) : T(a / b)))
BINARY(rem, b == 0 ? T(-1) : (T(-1) < 0 && b == T(-1) ? T(0) : T(a % b)))
BINARY(below, b < a ? b : a)
BINARY(above, b > a ? b : a)
BINARY(min, b != b ? b : op_below(a, b))
BINARY(max, b != b ? b : op_above(a, b))
BINARY(bit_and, a& b)
BINARY(bit_or, a | b)
BINARY(bit_xor, a ^ b)
BINARY(shift_left, wrapping(a) << b)
BINARY(shift_right, a >> b)
INLINE f32 op_abs(f32 a) { return fabsf(a); }
INLINE f64 op_abs(f64 a) { return fabs(a); }
// Dividing zero takes a slow path. A number stands in for it whose quotient is finite unless `b` is zero or NaN.
INLINE f32 op_div(f32 a, f32 b) {
  const f32 quotient = (a == 0 ? 0x1p-24F : a) / b;
  return a == 0 ? a * quotient : quotient;
}
INLINE f64 op_div(f64 a, f64 b) { return a / b; }
INLINE f32 op_rem(f32 a, f32 b) { return fmodf(a, b); }
INLINE f64 op_rem(f64 a, f64 b) { return fmod(a, b); }
INLINE f32 op_min(f32 a, f32 b) { return min_or_nan(a, b); }
INLINE f32 op_max(f32 a, f32 b) { return max_or_nan(a, b); }

#define COMBINER(name)                                   \
  struct by_##name {                                     \
    template <class T>                                   \
    INLINE T operator()(T a, T b) const {                \
      return cast<T>(op_##name(widened(a), widened(b))); \
    }                                                    \
  };
COMBINER(add)
COMBINER(mul)
COMBINER(min)
COMBINER(max)

// Addresses

INLINE Index quotient(Index a, Index b) { return wrapping(a) / wrapping(b); }
INLINE Index modulo(Index a, Index b) { return wrapping(a) % wrapping(b); }
INLINE Index at_most(Index a, Index b) { return a < b ? a : b; }
INLINE Index in_range(i64 index, Index size) { return u64(index) < u64(size) ? Index(index) : size - 1; }
INLINE Index wrapped_in_range(i64 index, Index size) { return in_range(index < 0 ? index + size : index, size); }

template <class T>
INLINE T* global(i64 address) {
  return static_cast<T*>(__cvta_global_to_generic(address));
}

/// Which of `Count` parts from `First` on this block works for, given the block after the last of each.
template <int First, int Count>
INLINE int part_of_block(const i64* ends) {
  int part = First;
#pragma unroll
  for (int left = Count; left > 1; left -= left / 2)
    part += blockIdx.x >= u32(ends[part + left / 2 - 1]) ? left / 2 : 0;
  return part;
}

INLINE u32 block_in_part(const i64* ends, int part) {
  const u32 start = part == 0 ? 0 : ends[part - 1];
  return blockIdx.y * (u32(ends[part]) - start) + blockIdx.x - start;
}

/// Neighbouring elements that one instruction moves.
template <class T, int Count>
struct alignas(sizeof(T) * Count) Pack {
  T at[Count];
};
template <int Count, class T>
INLINE Pack<T, Count>& pack(T* first) {
  return *reinterpret_cast<Pack<T, Count>*>(first);
}

// Atomics

template <class Combiner, class T>
INLINE void atomic(Combiner combine, T* at, T value) {
  // Narrow types exchange the aligned word around them.
  const int before = reinterpret_cast<u64>(at) % sizeof(Word<T>);
  auto* word = reinterpret_cast<Word<T>*>(reinterpret_cast<u8*>(at) - before);
  const Word<T> mask = ~Word<T>(0) >> 8 * (sizeof(Word<T>) - sizeof(T)) << 8 * before;
  Word<T> seen = *static_cast<volatile Word<T>*>(word);
  for (;;) {
    const T combined = combine(bitcast<T>(Word<T>(seen >> 8 * before)), value);
    Word<T> bits = 0;
    memcpy(&bits, &combined, sizeof(T));
    const Word<T> expected = seen;
    const Word<T> wanted = (seen & ~mask) | bits << 8 * before;
    if (wanted == expected || (seen = atomicCAS(word, expected, wanted)) == expected) return;
  }
}
INLINE void atomic(by_add, f32* at, f32 value) { atomicAdd(at, value); }
INLINE void atomic(by_add, f64* at, f64 value) { atomicAdd(at, value); }
INLINE void atomic(by_add, i32* at, i32 value) { atomicAdd(at, value); }
INLINE void atomic(by_add, i64* at, i64 value) { atomicAdd(reinterpret_cast<u64*>(at), u64(value)); }
INLINE void atomic(by_min, i32* at, i32 value) { atomicMin(at, value); }
INLINE void atomic(by_max, i32* at, i32 value) { atomicMax(at, value); }
INLINE void atomic(by_min, i64* at, i64 value) { atomicMin(at, value); }
INLINE void atomic(by_max, i64* at, i64 value) { atomicMax(at, value); }
// The bits of positive floats order as signed integers, and those of negative ones in reverse as unsigned. A NaN is
// sent as the most extreme pattern. Looking first keeps any NaN that is there, and saves most of the atomics.
INLINE void atomic(by_max, f32* at, f32 value) {
  const f32 seen = *static_cast<volatile f32*>(at);
  if (seen != seen || value <= seen) return;
  const i32 bits = value != value ? 0x7fffffff : bitcast<i32>(value);
  bits >= 0 ? void(atomicMax(reinterpret_cast<i32*>(at), bits))
            : void(atomicMin(reinterpret_cast<u32*>(at), u32(bits)));
}
INLINE void atomic(by_min, f32* at, f32 value) {
  const f32 seen = *static_cast<volatile f32*>(at);
  if (seen != seen || value >= seen) return;
  const i32 bits = value != value ? -1 : bitcast<i32>(value);
  bits >= 0 ? void(atomicMin(reinterpret_cast<i32*>(at), bits))
            : void(atomicMax(reinterpret_cast<u32*>(at), u32(bits)));
}

// Teams. The `Count` threads of one are `Stride` apart, and every thread of the block takes part in each call.

constexpr u32 whole_warp = ~0U;

/// Gives every thread its team's total. `exchange` has room for one value from each thread of the block.
template <int Count, int Stride, class Combiner, class T>
INLINE T team_total(Combiner combine, T value, void* exchange) {
  constexpr int span = Count * Stride;
#pragma unroll
  for (int distance = Stride; distance < span && distance < 32; distance *= 2) {
    value = combine(value, T(__shfl_xor_sync(whole_warp, +value, distance)));
  }
  if constexpr (span > 32) {
    constexpr int apart = Stride > 32 ? Stride : 32;
    T* values = static_cast<T*>(exchange);
    if constexpr (Stride == 1) {
      if (threadIdx.x % 32 == 0) values[threadIdx.x / 32] = value;
      __syncthreads();
      value = team_total<span / 32, 1>(combine, values[threadIdx.x / span * (span / 32) + threadIdx.x % (span / 32)],
                                       nullptr);
    } else {
      values[threadIdx.x] = value;
      __syncthreads();
      value = values[threadIdx.x % apart];
#pragma unroll
      for (int k = apart; k < span; k += apart) value = combine(value, values[threadIdx.x % apart + k]);
    }
    __syncthreads();
  }
  return value;
}

/// Returns `carry` combined with the values of the threads before this one, and adds all of them to `carry`. The team
/// lies within one warp.
template <int Count, class Combiner, class T>
INLINE T team_prefix(Combiner combine, T value, T& carry) {
  T before = carry;
  if constexpr (Count > 1) {
    const int rank = threadIdx.x % Count;
#pragma unroll
    for (int distance = 1; distance < Count; distance *= 2) {
      const T earlier = __shfl_up_sync(whole_warp, +value, distance, Count);
      if (rank >= distance) value = combine(earlier, value);
    }
    const T earlier = __shfl_up_sync(whole_warp, +value, 1, Count);
    if (rank > 0) before = combine(carry, earlier);
    value = __shfl_sync(whole_warp, +value, Count - 1, Count);
  }
  carry = combine(carry, value);
  return before;
}

/// Which of `owners` warps combines into the element at `offset`.
INLINE Index owner_of(Index offset, Index owners) { return u64(u32(offset) * 2654435761U) * owners >> 32; }

// Failures

__device__ i32 failure_reported;

/// Stops the device, as a bad index does in PyTorch's own kernels. Only the first thread speaks.
__device__ __noinline__ inline void fail(const char* format, i64 value, i64 bound) {
  if (atomicMax(&failure_reported, 1) != 0) return;
  printf(format, value, bound);
  __assertfail("the check that axfuse names on standard output", "axfuse", 0, "kernel", 1);
}
