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
  Total(CodeBuilder& code, const Instr& store, DType dtype, int lanes, bool two_levels);

  /// Combines the active lanes of `value`, which may have fewer lanes than the total. Returns the new total.
  Value* add(Value* value, const Lanes& lanes);
  void flush();
  /// The result as `dtype`: one value if `across_lanes`, and otherwise one for each lane.
  Value* result(DType dtype, bool across_lanes);

 private:
  Value* start(DType dtype, int lanes) {
    return code_->constant((accumulates_ ? neutral : identity)(combiner_, dtype), dtype, lanes);
  }

  CodeBuilder* code_;
  Op combiner_;
  bool accumulates_;
  DType dtype_;
  int lanes_;
  Value* near_;
  Value* far_ = nullptr;
};

}  // namespace axfuse::cpu
