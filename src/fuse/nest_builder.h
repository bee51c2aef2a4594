#pragma once

#include <functional>
#include <unordered_map>

#include "fuse/nest.h"

namespace axfuse {

/// Builds a nest, sharing equal instructions and simplifying index arithmetic.
class NestBuilder {
 public:
  /// Sees a copied instruction, already translated, with its old number. It may change it, or return a replacement.
  using Hook = std::function<std::optional<Ref>(Instr& instr, Ref old)>;

  explicit NestBuilder(std::vector<Axis> axes);

  [[nodiscard]] const Nest& nest() const { return nest_; }
  [[nodiscard]] DType dtype(Ref ref) const { return nest_.code[ref].dtype; }

  Ref literal(Literal value, DType dtype);
  Ref index_value(const Index& index, DType dtype = DType::int64);
  Ref load(BufferId buffer, DType dtype, std::vector<Index> indices);
  Ref apply(Op op, std::vector<Ref> operands, DType dtype);
  Index digit(const Index& position, const Size& divisor, const Size& extent, bool wraps);
  Index bound(Ref value, const Size& extent, bool wraps);
  void store(BufferId buffer, std::vector<Index> indices, Ref value, Write write = Write::assign, Op op = Op::cast);
  void check(int failure, Ref bad, Ref value);
  void limit(Ref count);
  void credit(int origin);

  /// Appends another nest's code with `positions[k]` for its axis k. Returns the new number of each value.
  std::vector<Ref> copy(const Nest& source, const std::vector<Index>& positions, const Hook& hook = {});

  /// The nest without the instructions that no store or check needs.
  [[nodiscard]] Nest finish() &&;

 private:
  Ref add(Instr instr);
  /// Settles conditions on literals, so that the branch not taken costs nothing. The rest is left to the target.
  std::optional<Ref> fold(Op op, const std::vector<Ref>& operands, DType dtype);
  [[nodiscard]] std::optional<Index> as_index(Ref value) const;
  [[nodiscard]] bool within(const Index& index, const Size& low, const Size& high) const;

  Nest nest_;
  std::unordered_map<std::string, Ref> known_;
};

/// The position along each of `count` axes.
[[nodiscard]] std::vector<Index> own_positions(int count);

/// The same loops with `hook` applied to every instruction.
[[nodiscard]] Nest rewritten(const Nest& nest,
                             const std::function<std::optional<Ref>(NestBuilder&, Instr&, Ref)>& hook);

/// The nest with one axis cut in two. The outer part keeps the id.
[[nodiscard]] Nest split_axis(const Nest& nest, AxisId axis, const Size& inner_extent, AxisId inner_id);

}  // namespace axfuse
