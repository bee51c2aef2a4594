#pragma once

#include <vector>

#include "ir/graph.h"

namespace axfuse {

/// Where new nodes go, and which of the user's operators they are credited to.
struct Site {
  Graph* graph = nullptr;
  int origin = 0;
};

/// A node under construction. Its methods append nodes, so a composite operator reads like its formula.
class Tensor {
 public:
  Tensor(Site site, NodeId id) : site_(site), id_(id) {}

  [[nodiscard]] Site site() const { return site_; }
  [[nodiscard]] NodeId id() const { return id_; }
  [[nodiscard]] DType dtype() const { return node().dtype; }
  // Sizes are returned by value because appending a node moves the others.
  [[nodiscard]] Shape shape() const { return node().shape; }
  [[nodiscard]] Size size(int axis) const { return node().shape.at(axis); }
  [[nodiscard]] int rank() const { return static_cast<int>(node().shape.size()); }
  [[nodiscard]] bool is_empty() const { return product(node().shape) == 0; }

  [[nodiscard]] bool is_frozen() const { return node().frozen; }

  /// Whether the elements are evidently the same all along `axis`, as after an `expand`.
  [[nodiscard]] bool is_uniform_along(int axis) const;

  /// Whether this is, or views, a tensor of the host whose neighbours along `axis` are neighbours in memory.
  [[nodiscard]] bool is_contiguous_along(int axis) const;

  /// A guess at the same for any tensor, from the first operands that it is computed from.
  [[nodiscard]] bool seems_innermost(int axis) const;

  /// The elements as an affine function of their position, if they are evidently one.
  [[nodiscard]] std::optional<Affine> as_iota() const;

  [[nodiscard]] Tensor derive(Primitive primitive, std::vector<NodeId> operands, DType dtype, Shape shape) const;
  [[nodiscard]] Tensor to(DType dtype) const;
  [[nodiscard]] Tensor like(Literal value) const;

  [[nodiscard]] Tensor view(IndexMap source, Shape shape) const;
  [[nodiscard]] Tensor reshape(Shape shape) const;
  /// Broadcasts. Sizes that are spelled differently are assumed equal.
  [[nodiscard]] Tensor expand(const Shape& shape) const;
  [[nodiscard]] Tensor permute(const std::vector<int>& axes) const;
  [[nodiscard]] Tensor move_axis(int from, int to) const;
  [[nodiscard]] Tensor slice(int axis, const Size& start, const Size& count, const Size& step = 1) const;
  [[nodiscard]] Tensor squeeze(const std::vector<int>& axes) const;
  [[nodiscard]] Tensor unsqueeze(int axis) const;
  /// This 1-D tensor as axis `axis` of `rank`, the others having size 1.
  [[nodiscard]] Tensor along(int axis, int rank) const;

  [[nodiscard]] Tensor reduce(Op combiner, const std::vector<int>& axes) const;
  [[nodiscard]] Tensor sum(const std::vector<int>& axes) const { return reduce(Op::add, axes); }

 private:
  [[nodiscard]] const Node& node() const { return (*site_.graph)[id_]; }

  Site site_;
  NodeId id_;
};

[[nodiscard]] bool seems_innermost(const Graph& graph, NodeId id, int axis);
/// Whether a value evidently changes only with the sizes, as the positions that resampling reads do.
[[nodiscard]] bool follows_from_sizes(const Graph& graph, NodeId id);

[[nodiscard]] inline bool is_for_cpu(const Tensor& x) { return x.site().graph->processor == Processor::cpu; }
[[nodiscard]] inline bool is_for_gpu(const Tensor& x) { return x.site().graph->processor == Processor::gpu; }

[[nodiscard]] Tensor constant(Site site, Literal value, DType dtype, Shape shape = {});
[[nodiscard]] Tensor iota(Site site, Affine value, Shape shape);
/// A 0-d tensor that holds `size`.
[[nodiscard]] Tensor scalar(Site site, const Size& size, DType dtype);
/// The int64 position along one axis of `shape`.
[[nodiscard]] Tensor positions(Site site, const Shape& shape, int axis);
[[nodiscard]] Tensor concat(const std::vector<Tensor>& pieces, int axis);

[[nodiscard]] Shape broadcast(const Shape& a, const Shape& b);

/// A tensor, or a number that takes the type of the tensors beside it.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Tensor& tensor) : value(tensor) {}
  Operand(double number) : value(number) {}
  // NOLINTEND(google-explicit-constructor)
  std::variant<Tensor, double> value;
};

/// An elementwise primitive, with broadcasting.
[[nodiscard]] Tensor map(Op op, const std::vector<Operand>& operands);

inline Tensor operator+(const Operand& a, const Operand& b) { return map(Op::add, {a, b}); }
inline Tensor operator-(const Operand& a, const Operand& b) { return map(Op::sub, {a, b}); }
inline Tensor operator*(const Operand& a, const Operand& b) { return map(Op::mul, {a, b}); }
inline Tensor operator/(const Operand& a, const Operand& b) { return map(Op::div, {a, b}); }
inline Tensor operator&(const Operand& a, const Operand& b) { return map(Op::bit_and, {a, b}); }
inline Tensor operator|(const Operand& a, const Operand& b) { return map(Op::bit_or, {a, b}); }
inline Tensor operator<(const Operand& a, const Operand& b) { return map(Op::lt, {a, b}); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return map(Op::le, {a, b}); }
inline Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
inline Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
inline Tensor operator-(const Tensor& a) { return map(Op::neg, {a}); }
inline Tensor operator~(const Tensor& a) { return map(Op::bit_not, {a}); }
inline Tensor eq(const Operand& a, const Operand& b) { return map(Op::eq, {a, b}); }
inline Tensor ne(const Operand& a, const Operand& b) { return map(Op::ne, {a, b}); }
inline Tensor minimum(const Operand& a, const Operand& b) { return map(Op::min, {a, b}); }
inline Tensor maximum(const Operand& a, const Operand& b) { return map(Op::max, {a, b}); }
inline Tensor where(const Tensor& test, const Operand& a, const Operand& b) { return map(Op::select, {test, a, b}); }
inline Tensor abs(const Tensor& a) { return map(Op::abs, {a}); }
inline Tensor sqrt(const Tensor& a) { return map(Op::sqrt, {a}); }
inline Tensor exp(const Tensor& a) { return map(Op::exp, {a}); }
inline Tensor log(const Tensor& a) { return map(Op::log, {a}); }
inline Tensor log1p(const Tensor& a) { return map(Op::log1p, {a}); }
inline Tensor tanh(const Tensor& a) { return map(Op::tanh, {a}); }
inline Tensor bitcast(const Tensor& a, DType dtype) { return a.derive(Map{Op::bitcast}, {a.id()}, dtype, a.shape()); }
inline Tensor is_nan(const Tensor& a) { return ne(a, a); }

}  // namespace axfuse
