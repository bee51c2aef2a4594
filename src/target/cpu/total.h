#pragma once

#include "fuse/nest.h"
#include "target/cpu/code_builder.h"

namespace axfuse::cpu {

/// The running result of a reduction or scan, one for each lane.
///
/// A long float sum has two levels: terms add up in their own type for a short while, and `flush` moves that into
/// float64. The error then does not grow with the length.
class Total {
 public:
  Total(CodeBuilder& code, const Nest& nest, const Instr& store, int lanes, bool two_levels);

  /// The instruction whose values `add` takes: the store's operand, or one before it if the last step comes for free.
  [[nodiscard]] Ref term() const { return term_; }
  /// Combines the active lanes of `value`, which may have fewer lanes than the total. Returns the new total.
  Value* add(Value* value, const Lanes& lanes);
  /// For a sum of one lane: adds the active lanes of `value`, and returns the total after each.
  Value* add_in_turn(Value* value, const Lanes& lanes);
  void flush();
  /// The result as `dtype`: one value if `across_lanes`, and otherwise one for each lane.
  Value* result(DType dtype, bool across_lanes);

  /// Puts a row's total aside in `batch`, an array of `rows` vectors of as many lanes.
  void set_aside(Value* batch, Value* row, int rows);
  /// The results of a batch, one row in each lane. They have the bits that `result` would give.
  Value* results_of(Value* batch, int rows, DType dtype);

 private:
  [[nodiscard]] DType held() const { return far_ == nullptr ? dtype_ : DType::float64; }
  Value* folded(int lanes);
  Value* start(DType dtype, int lanes) {
    return code_->constant((accumulates_ ? neutral : identity)(combiner_, dtype), dtype, lanes);
  }

  CodeBuilder* code_;
  Ref term_;
  Op combiner_;
  bool squares_ = false;
  bool accumulates_;
  DType dtype_;
  int lanes_;
  Value* near_;
  Value* far_ = nullptr;
};

}  // namespace axfuse::cpu
