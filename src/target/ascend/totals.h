#pragma once

#include "target/ascend/values.h"

namespace axfuse::ascend {

/// The running result of a reducing store, over the tiles of its nest's reduced axes.
class Total {
 public:
  /// Starts from the identity. `before` belongs to the point before the loop over those tiles.
  Total(Values& before, const Instr& store);

  /// Combines one tile's terms into it.
  void add(Values& values) const;
  /// Stores it. `after` belongs to the point after the loop.
  void finish(Values& after) const;

 private:
  void combine(Values& values, Op combiner, Ref terms, const Operand& into) const;

  const Instr& store_;
  Op combiner_;
  bool on_vectors_;
  Span span_;
  Operand total_;
  std::optional<Operand> nans_;  ///< for a minimum or maximum: NaN where a term was, and otherwise zero
};

}  // namespace axfuse::ascend
