#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <vector>

#include "ir/dtype.h"
#include "target/cpu/machine.h"

namespace axfuse::cpu {

using llvm::Value;

/// Which lanes of a vector hold elements: the first `active`, or those that `mask` names.
struct Lanes {
  int count = 1;
  int active = 1;
  Value* mask = nullptr;

  [[nodiscard]] static Lanes all(int count) { return {count, count}; }
  [[nodiscard]] bool is_full() const { return active == count && mask == nullptr; }
};

/// LLVM's instruction builder with loops, vectors and this compiler's types.
///
/// In registers a bool is `i1` and a 16-bit float is its bits as `i16`. One lane is a scalar, not a vector.
class CodeBuilder : public llvm::IRBuilder<> {
 public:
  CodeBuilder(llvm::Function& function, const Machine& machine);

  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] static int lanes_of(const Value* value);
  llvm::Type* type_of(DType dtype, int lanes = 1);
  llvm::Type* memory_type_of(DType dtype, int lanes = 1);
  Value* constant(Literal value, DType dtype, int lanes = 1);

  /// Runs `body(i)` for `i` from `begin` while below `end`.
  void loop(Value* begin, Value* end, int64_t step, const std::function<void(Value*)>& body);
  void if_unlikely(Value* condition, const std::function<void()>& body, const std::function<void()>& otherwise = {});
  Value* variable(llvm::Type* type);

  /// A scalar in every lane; a vector as it is.
  Value* spread(Value* value, int lanes);
  Value* lane(Value* value, int k);
  /// 0, 1, 2, ...
  Value* lane_numbers(llvm::Type* element, int lanes);
  /// Lanes `first`, `first + step`, ...; those outside the value are undefined.
  Value* pick(Value* value, int count, int first = 0, int step = 1);
  Value* concatenate(std::vector<Value*> vectors);
  /// Of each two blocks of lanes, the first vector gets the first from both, and the second the others.
  std::pair<Value*, Value*> swap_blocks(Value* a, Value* b, int block);
  /// Rows become columns in each square of this `side`. There are as many rows as lanes.
  std::vector<Value*> transpose(std::vector<Value*> rows, int side);
  /// The first `count` of `lanes`.
  Lanes first_lanes(Value* count, int lanes);
  /// `value` with `other` in the inactive lanes.
  Value* where_active(const Lanes& lanes, Value* value, Value* other);

  Value* element_address(Value* base, DType dtype, Value* offset);
  /// Consecutive elements. Inactive lanes touch no memory.
  Value* load(DType dtype, Value* address, const Lanes& lanes = {});
  void store(DType dtype, Value* value, Value* address, const Lanes& lanes = {});
  /// Whether `condition` holds and an address, which may be an integer, starts a cache line.
  Value* if_at_line(Value* condition, Value* address);
  /// Stores a whole vector, past the cache if `condition` holds. Each register of it is then aligned to its size.
  void stream_if(Value* condition, DType dtype, Value* vector, Value* address);

  /// Whether a static part of a register that is no power of two moves under a mask, and not as several smaller parts.
  bool masks_odd_parts = false;

 private:
  Value* mask_of_first(Value* count, int lanes);
  Value* mask_for(DType dtype, const Lanes& lanes);

  const Machine& machine_;
};

}  // namespace axfuse::cpu
