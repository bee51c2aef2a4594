// What differs between the chip and the simulator: the chip's side.

#ifndef __CPU_SIM
#define LAUNCH(kernel, passed) kernel<<<blocks, nullptr, stream>>> passed

#ifdef ON_VECTOR_CORE
using bf16 = bfloat16_t;

// A block has one cube core and two vector cores.
AICORE inline int64_t this_core() { return get_block_idx() * get_subblockdim() + get_subblockid(); }
AICORE inline int64_t core_count() { return get_block_num() * get_subblockdim(); }

AICORE inline void enter_kernel() {
  set_atomic_none();
  set_mask_norm();
  set_vector_mask(-1, -1);
}

AICORE inline void fail(int64_t, int64_t) { trap(); }

template <typename T>
AICORE inline __ubuf__ T* elements(int address) {
  return (__ubuf__ T*)uintptr_t(address);
}

template <typename To, typename From, int count>
AICORE void tcvt(int to, int from, RoundMode rounding) {
  convert<To, From, count>(to, from, rounding);
}

template <typename T, int count>
AICORE void tcmp(int to, int first, int second, CmpMode mode) {
  auto mask = whole<uint8_t, 1, mask_bytes(count)>(to);
  auto a = whole<T, 1, count>(first);
  auto b = whole<T, 1, count>(second);
  TCMP(mask, a, b, mode);
}

TRANSFER(tstore_add, (TSTORE<decltype(tile), decltype(global), AtomicType::AtomicAdd>(global, tile)))
#endif
#endif
