// Operators that order the elements of a row. They compare in vectors and never branch, which suits short rows and the
// first few places of long ones.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

/// In bytes. Up to about these lengths, comparing each pair of elements beats sorting and selecting.
constexpr int64_t longest_sorted_row = 256;
constexpr int64_t longest_selected_row = longest_sorted_row / 2;
/// Each place takes a pass over the row. PyTorch is fast only on long rows, which have many elements for each place.
constexpr int64_t most_places = 16;
constexpr int64_t most_places_of_long_row = 8;
constexpr int64_t long_row_factor = 64;
/// Fewer do not repay the call that looks for marks.
constexpr double fewest_marked_elements = 8192;
constexpr double fewest_elements_in_long_rows = 65536;

constexpr const char* ties_are_pytorchs = "the order of equal elements is PyTorch's";

struct Rows {
  Tensor x;
  int axis;

  explicit Rows(Call& call)
      : x(call.has("dim") ? at_least_1d(call.widened()) : call.widened().along(0, 1)),
        axis(call.has("dim") ? call.axis("dim", x.rank()) : 0) {
    only_if(is_for_cpu(x), "only the CPU orders rows");
    only_if(x.dtype() != DType::boolean && provably_le(1, width()), "the rows are bool, or may be empty");
  }

  [[nodiscard]] Size width() const { return x.size(axis); }

  [[nodiscard]] Tensor positions() const { return axfuse::positions(x.site(), x.shape(), axis).to(DType::int32); }

  /// Where each row has its one true element.
  [[nodiscard]] Tensor position_of(const Tensor& hit) const {
    return where(hit, positions(), 0).reduce(Op::max, {axis});
  }

  [[nodiscard]] Tensor count(const Tensor& hit) const { return hit.to(DType::int32).sum({axis}); }

  [[nodiscard]] Tensor at(const Tensor& position) const {
    return gather(x, along_one_axis(axis, position.to(DType::int64), false, position.shape()));
  }
};

/// Integers in the order of `x`, with both zeros equal and all NaNs last.
Tensor ordering_keys(const Tensor& x) {
  if (!is_float(x.dtype())) return x;
  const Tensor bits = bitcast(abs(x), x.dtype() == DType::float32 ? DType::int32 : DType::int64);
  return where(is_nan(x), bits.like(highest(bits.dtype())), where(x < 0, -bits, bits));
}

/// The place of each element after a stable sort.
Tensor ranks(const Rows& rows, bool descending, int64_t longest_row) {
  only_if(provably_le(rows.width() * std::max(byte_size(rows.x.dtype()), 4), longest_row), "the rows may be long");
  const int axis = rows.axis;
  const Tensor keys = descending ? ~ordering_keys(rows.x) : ordering_keys(rows.x);
  const Tensor own = keys.unsqueeze(axis);
  const Tensor other = keys.unsqueeze(axis + 1);
  const Tensor is_earlier = rows.positions().unsqueeze(axis + 1) < rows.positions().unsqueeze(axis);
  return rows.count((other < own) | (is_earlier & eq(other, own))).squeeze({axis});
}

/// PyTorch does not say how it orders equal elements, so the caller has it redo the rows whose indices are -1.
void expect_marks(Call& call, const Rows& rows, double fewest) {
  only_if(call.flag("marks_ties") && is_float(rows.x.dtype()) && estimate(rows.x.shape()) >= fewest, ties_are_pytorchs);
}

Outputs sort(Call& call) {
  const Rows rows(call);
  const bool descending = call.flag("descending");
  const Tensor places = ranks(rows, descending, longest_sorted_row).to(DType::int64);
  const Selection sorted = along_one_axis(rows.axis, places, false, places.shape());
  const auto in_order = [&](const Tensor& x) {
    return scatter(x.like(0.0).expand(x.shape()), sorted, x, std::nullopt);
  };
  const Tensor values = in_order(rows.x);
  const Tensor indices = in_order(rows.positions());
  if (call.flag("stable") || !call.wants(1)) return {values, indices};
  expect_marks(call, rows, fewest_marked_elements);
  const Tensor first = values.slice(rows.axis, 0, rows.width() - 1);
  const Tensor second = values.slice(rows.axis, 1, rows.width() - 1);
  const Tensor is_strict = (descending ? second < first : first < second).reduce(Op::min, {rows.axis});
  return {values, where(is_strict, indices, -1)};
}

Outputs element_of_rank(const Rows& rows, const Tensor& rank) {
  const Tensor position = rows.position_of(eq(ranks(rows, false, longest_selected_row), rank));
  return {rows.at(position), position};
}

/// The lower median. A row with NaNs gives the first of them, unless they are to be skipped.
Outputs median(Call& call, bool skips_nans) {
  // Which element a row of NaNs gives is not specified.
  only_if(!skips_nans || !call.wants(1), ties_are_pytorchs);
  const Rows rows(call);
  const Tensor width = scalar(call.site(), rows.width(), DType::int32);
  const Tensor numbers = is_float(rows.x.dtype()) ? rows.count(~is_nan(rows.x)) : width;
  const auto middle = [](const Tensor& count) { return map(Op::shift_right, {count - 1, 1}); };
  return element_of_rank(
      rows, skips_nans ? middle(where(numbers > 0, numbers, width)) : where(numbers < width, numbers, middle(width)));
}

Outputs kth_value(Call& call) {
  only_if(!call.wants(1), ties_are_pytorchs);
  const Rows rows(call);
  const Size k = call.size("k");
  only_if(provably_le(1, k) && provably_le(k, rows.width()), "the place may be outside the row");
  return element_of_rank(rows, scalar(call.site(), k - 1, DType::int32));
}

/// Each pass finds the best of the values that are worse than the last. That is right if the places so found hold
/// exactly as many elements, and none is the infinity that a pass starts from.
Outputs top_k(Call& call) {
  const Rows rows(call);
  const int64_t k = call.integer("k");
  const bool is_long = rows.width().hint() >= k * long_row_factor;
  expect_marks(call, rows, is_long ? fewest_elements_in_long_rows : fewest_marked_elements);
  only_if(k >= 1 && k <= (is_long ? most_places_of_long_row : most_places), "PyTorch finds this many faster");
  only_if(call.flag("sorted") || k <= 2, "the order of unsorted results is PyTorch's");
  call.expect_at_most(rows.width(), INT32_MAX, "a row has more than 2^31 elements");
  const bool largest = call.flag("largest");
  const Tensor x = largest ? rows.x : -rows.x;
  std::vector<Tensor> bests = {shift_for_exp(x, {rows.axis})};
  while (length(bests) < k) bests.push_back(shift_for_exp(where(x < bests.back(), x, -infinity), {rows.axis}));
  const Tensor is_right = eq(rows.count(~(x < bests.back())), static_cast<double>(k)) & (bests.back() > -infinity);
  const auto position = [&](const Tensor& best) { return where(is_right, rows.position_of(eq(x, best)), -1); };
  const Tensor values = concat(bests, rows.axis);
  return {largest ? values : -values, concat(transformed(bests, position), rows.axis)};
}

}  // namespace

void add_ranking_rules(Rules& rules) {
  rules.add({"sort"}, sort);
  rules.add({"median"}, [](Call& c) { return median(c, false); });
  rules.add({"nanmedian"}, [](Call& c) { return median(c, true); });
  rules.add({"kthvalue"}, kth_value);
  rules.add({"topk"}, top_k);
}

}  // namespace axfuse
