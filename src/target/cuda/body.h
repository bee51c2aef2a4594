#pragma once

#include "ir/failure.h"
#include "target/cuda/memory.h"

namespace axfuse::cuda {

/// A nest's instructions at a thread's points. Values are written on demand.
class Body {
 public:
  Body(Code& code, Memory& memory, const Nest& nest, const std::vector<Failure>& failures);

  std::string value(const Point& point, Ref ref);
  /// Computes all that the effects need, loads first, so that they are in flight together.
  void prepare(const Points& points);
  /// The checks, and the stores that write at every point.
  void apply_effects(const Points& points);
  /// `values` have the type of the store's operand.
  void store(const Instr& store, const Points& points, const std::vector<std::string>& values);
  std::string offset(const Instr& access, const Point& point) { return memory_.offset(place(access), point); }

 private:
  Memory::Place place(const Instr& access);
  std::string compute(const Point& point, const Instr& instr);
  void check(const Instr& check, const Points& points);
  void require_room(const Index& index, bool with_offset);

  Code& code_;
  Memory& memory_;
  const Nest& nest_;
  const std::vector<Failure>& failures_;
  std::vector<AxisSet> varies_;
  std::string name_;  ///< sets its remembered values apart from those of other nests
};

}  // namespace axfuse::cuda
