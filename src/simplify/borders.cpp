#include "simplify/borders.h"

#include "ir/support.h"

namespace axfuse {
namespace {

constexpr int piece_limit = 3;

/// A piece that is being spread over the shape of the whole.
class Spread {
 public:
  Spread(const Tensor& piece, Shape whole)
      : piece_(piece), whole_(std::move(whole)), coordinates_(piece.rank(), {Coordinate::Kind::index, 0}) {}

  /// How far each element is from `start` along an axis, in the narrowest type that holds it.
  [[nodiscard]] Tensor distance(int axis, const Size& start) const {
    return wide_distance(axis, start).to(provably_le(whole_[axis], INT32_MAX) ? DType::int32 : DType::int64);
  }

  /// Lays the piece's axis `own` along `axis` of the whole.
  void lay(int own, int axis, const Size& start, const Size& step) {
    if (piece_.size(own) == whole_[axis] && step == 1) {
      coordinates_[own] = {Coordinate::Kind::axis, axis};
    } else if (step == 1) {
      take_from(own, wide_distance(axis, start));
    } else {
      const Tensor along = distance(axis, start);
      take_from(own, (along / scalar(piece_.site(), step, along.dtype())).to(DType::int64));
    }
  }

  /// Beyond the piece, the elements are any of its own.
  [[nodiscard]] Tensor finish() && {
    for (int own = 0; own < piece_.rank(); ++own) {
      if (coordinates_[own].kind == Coordinate::Kind::index && coordinates_[own].source == 0)
        take_from(own, constant(piece_.site(), int64_t{0}, DType::int64, whole_));
    }
    return piece_.derive(Gather{coordinates_}, operands_, piece_.dtype(), whole_);
  }

 private:
  [[nodiscard]] Tensor wide_distance(int axis, const Size& start) const {
    return iota(piece_.site(), {-start, with_size(Shape(whole_.size(), 0), axis, 1)}, whole_);
  }
  void take_from(int own, const Tensor& index) {
    coordinates_[own].source = length(operands_);
    operands_.push_back(index.id());
  }

  Tensor piece_;
  Shape whole_;
  std::vector<Coordinate> coordinates_;
  std::vector<NodeId> operands_ = {piece_.id()};
};

bool is_constant(const Tensor& x) { return (*x.site().graph)[x.id()].is<Constant>(); }
bool has_elements(const Tensor& x) { return provably_le(1, product(x.shape())); }

std::optional<Tensor> padded(const std::vector<Tensor>& pieces, int axis, const Shape& shape) {
  const std::vector<Tensor> varying = filtered(pieces, std::not_fn(is_constant));
  if (varying.size() != 1 || length(pieces) > piece_limit || !has_elements(varying[0])) return std::nullopt;
  std::optional<Tensor> whole;
  Size start;
  for (const Tensor& piece : pieces) {
    Spread spread(piece, shape);
    const Tensor distance = spread.distance(axis, start);
    for (int k = 0; k < piece.rank(); ++k) spread.lay(k, k, k == axis ? start : 0, 1);
    const Tensor value = is_constant(piece) ? piece.like((*piece.site().graph)[piece.id()].as<Constant>()->value)
                                            : std::move(spread).finish();
    whole = whole ? where(distance < 0, *whole, value) : value;
    start += piece.size(axis);
  }
  return whole;
}

std::optional<Tensor> overlaid(const Tensor& base, const Tensor& piece, const IndexMap& region) {
  if (!is_constant(base) || !has_elements(piece)) return std::nullopt;
  Spread spread(piece, base.shape());
  Tensor inside = constant(base.site(), int64_t{1}, DType::boolean);
  std::vector<int> laid;
  for (int axis = 0; axis < base.rank(); ++axis) {
    const auto& [start, steps] = region[axis];
    const auto moving =
        filtered(count_to(piece.rank()), [&](int k) { return region[axis].steps[k] != 0 && piece.size(k) != 1; });
    const Tensor distance = spread.distance(axis, start);
    if (moving.empty()) {
      inside = inside & eq(distance, 0);
      continue;
    }
    const int own = moving[0];
    if (moving.size() > 1 || contains(laid, own) || !steps[own].is_static() || !provably_le(1, steps[own]) ||
        !provably_le(steps[own], INT32_MAX))
      return std::nullopt;
    laid.push_back(own);
    spread.lay(own, axis, start, steps[own]);
    const auto number = [&](const Size& size) { return scalar(base.site(), size, distance.dtype()); };
    const Size last = (piece.size(own) - 1) * steps[own];
    if (start != 0) inside = inside & (distance >= 0);
    if (start + last + 1 != base.size(axis)) inside = inside & (distance <= number(last));
    if (steps[own] != 1) inside = inside & eq(map(Op::rem, {distance, number(steps[own])}), 0);
  }
  return where(inside, std::move(spread).finish(), base);
}

}  // namespace

std::optional<Tensor> choose_at_borders(Site site, const Node& node) {
  const std::vector<Tensor> operands = transformed(node.operands, [&](NodeId id) { return Tensor(site, id); });
  if (const auto* joined = node.as<Concat>()) return padded(operands, joined->axis, node.shape);
  if (const auto* overlay = node.as<Overlay>()) return overlaid(operands[0], operands[1], overlay->region);
  return std::nullopt;
}

}  // namespace axfuse
