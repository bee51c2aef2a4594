#pragma once

#include <limits>

#include "lower/call.h"

namespace axfuse {

// Pieces that several operators are made of.

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// `a * b + c`, rounded once for floats.
[[nodiscard]] Tensor multiply_add(const Operand& a, const Operand& b, const Tensor& c);
using Coefficients = std::vector<double>;  ///< from the constant term up
[[nodiscard]] Tensor polynomial(const Coefficients& coefficients, const Tensor& x);
/// `exponent` is not negative.
[[nodiscard]] Tensor whole_power(const Tensor& x, int64_t exponent);
/// The maximum, for values whose NaNs will spoil a sum anyway. The CPU leaves them out, which is faster.
[[nodiscard]] Tensor shift_for_exp(const Tensor& x, const std::vector<int>& axes);

struct Softmax {
  Tensor shifted, weights, total;

  [[nodiscard]] Tensor probabilities() const { return weights * (1 / total); }
};
/// If it `spares_masked_rows`, a row that is -inf throughout gives zeros and not NaNs.
[[nodiscard]] Softmax softmax(const Tensor& x, const std::vector<int>& axes, bool spares_masked_rows);

[[nodiscard]] Tensor sigmoid(const Tensor& x);
[[nodiscard]] Tensor sign(const Tensor& x);
[[nodiscard]] Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
/// Python's `//`. An integer divisor must not be zero.
[[nodiscard]] Tensor floor_divide(const Tensor& a, const Tensor& b);

/// The combiner of a `reduce` argument.
[[nodiscard]] Op combiner_named(const std::string& name);

/// How many elements a reduction over `axes` combines.
[[nodiscard]] Size count_of(const Tensor& x, const std::vector<int>& axes);
[[nodiscard]] Tensor mean(const Tensor& x, const std::vector<int>& axes);

struct Moments {
  Tensor mean;
  Tensor squared_deviations;  ///< their sum
};

/// Two passes in the type of `x`.
[[nodiscard]] Moments moments(const Tensor& x, const std::vector<int>& axes);
/// In float64, as PyTorch's CPU variance is, so that no float32 input cancels, overflows or underflows.
[[nodiscard]] Moments precise_moments(const Tensor& x, const std::vector<int>& axes);

/// A 0-d tensor as 1-D, which is how operators that take an axis see it.
[[nodiscard]] inline Tensor at_least_1d(const Tensor& x) { return x.rank() == 0 ? x.reshape({1}) : x; }

/// `x` in row-major memory of its own.
[[nodiscard]] Tensor row_major(const Tensor& x);

/// `x` cut to size 1 along the axes that it is uniform along.
[[nodiscard]] Tensor compact(Tensor x);

/// A position that may count from the end, counted from the front.
[[nodiscard]] Size from_front(const Size& position, const Size& size);

/// The index map of windows along `axis` of a tensor of `rank`. The position within the window is a new last axis.
[[nodiscard]] IndexMap window_map(int rank, int axis, const Size& stride, const Size& dilation = 1);

/// Part of a tensor, as one of the views that have a `_scatter` twin sees it.
struct Region {
  IndexMap map;
  Shape shape;
};
[[nodiscard]] Region slice_region(Call& call, const Shape& base);
[[nodiscard]] Region select_region(Call& call, const Shape& base);
[[nodiscard]] Region diagonal_region(Call& call, const Shape& base);

/// `x` with `fill` before and after it along one axis.
[[nodiscard]] Tensor with_borders(const Tensor& x, int axis, const Size& before, const Size& after, Literal fill);

}  // namespace axfuse
