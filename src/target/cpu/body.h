#pragma once

#include <map>

#include "target/cpu/memory.h"

namespace axfuse::cpu {

/// The values of a nest's instructions at one point of its loops. Only those that vary along the vector axis are
/// vectors.
class Body {
 public:
  Body(CodeBuilder& code, const Nest& nest, const LoopPlan& plan);

  [[nodiscard]] const Lanes& lanes() const { return lanes_; }
  [[nodiscard]] Value* value(Ref ref) const { return values_[ref]; }
  [[nodiscard]] AxisSet varies(Ref ref) const { return (*varies_)[ref]; }

  void set_lanes(const Lanes& lanes) { lanes_ = lanes; }
  /// For an axis, the position of the first lane.
  void set_value(Ref ref, Value* value) { values_[ref] = value; }

  [[nodiscard]] Value* size(const Size& size) const;
  [[nodiscard]] Address address(Ref access) const;

  /// Whether a contiguous store should bypass the cache, which needs every row to start a cache line.
  [[nodiscard]] Value* can_stream(Ref store) const;
  [[nodiscard]] Value* wants_streaming() const { return code_->CreateIsNotNull(size(nest_->streams)); }

  /// Emits any instruction but a store.
  void evaluate(Ref ref);

 private:
  /// An index as the first lane's value, its step from lane to lane, and a vector of what is not regular.
  [[nodiscard]] std::array<Value*, 3> parts_of(const Index& index) const;
  [[nodiscard]] Value* index_value(const Index& index, DType dtype) const;
  [[nodiscard]] Value* digit(const Instr& instr) const;
  [[nodiscard]] Value* bound(const Instr& instr) const;
  void check(const Instr& instr) const;

  CodeBuilder* code_;
  const Nest* nest_;
  const LoopPlan* plan_;
  std::shared_ptr<const std::vector<AxisSet>> varies_;
  std::map<int, Value*> arguments_;
  std::vector<Value*> values_;
  Lanes lanes_;
};

}  // namespace axfuse::cpu
