// What scalar code calls. Integers wrap, and nothing traps.

#ifdef ON_VECTOR_CORE
/// Global memory through the scalar unit's cache.
template <typename T>
AICORE inline __gm__ const T* cached(__gm__ uint8_t* base) {
  return (__gm__ const T*)base;
}

AICORE inline float float_with_bits(uint32_t bits) {
  union {
    uint32_t bits;
    float number;
  } both{bits};
  return both.number;
}

template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// clang-format off
template <typename T> AICORE inline T op_add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <typename T> AICORE inline T op_sub(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <typename T> AICORE inline T op_mul(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <typename T> AICORE inline T op_min(T a, T b) { return b < a ? b : a; }
template <typename T> AICORE inline T op_max(T a, T b) { return a < b ? b : a; }
template <typename T> AICORE inline T op_div(T a, T b) { return b == 0 || b == -1 ? op_sub<T>(0, a) : a / b; }
template <typename T> AICORE inline T op_rem(T a, T b) { return b == 0 || b == -1 ? 0 : a % b; }
template <typename T> AICORE inline T op_shift_left(T a, T b) { return T(uint64_t(a) << (b & 63)); }
// clang-format on

AICORE inline int64_t quotient(int64_t a, int64_t b) { return a / b - (a % b < 0); }
AICORE inline int64_t modulo(int64_t a, int64_t b) { return a - quotient(a, b) * b; }

AICORE inline int64_t in_range(int64_t index, int64_t size) { return index < 0 || index >= size ? 0 : index; }
AICORE inline int64_t wrapped_in_range(int64_t index, int64_t size) {
  return in_range(index < 0 ? index + size : index, size);
}
#endif
