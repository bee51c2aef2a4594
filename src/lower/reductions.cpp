// Reductions.

#include <cmath>

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

std::vector<int> reduced_axes(Call& call) { return call.axes("dim", call.tensor().rank()); }

Tensor extreme(Call& call, const Tensor& x, Op op, const std::vector<int>& axes) {
  const Size count = count_of(x, axes);
  only_if(count != 0, "nothing is reduced");
  if (!provably_le(1, count)) {
    call.check(eq(scalar(call.site(), count, DType::int64), 0), "cannot reduce an axis of size zero");
  }
  return x.reduce(op, axes);
}

/// The extreme and the row-major position of its first occurrence. A NaN is the extreme.
Outputs extreme_and_position(Call& call, Op op) {
  const Tensor x = call.widened();
  const std::vector<int> axes = reduced_axes(call);
  const Tensor best = extreme(call, x, op, axes);
  Shape steps(x.rank(), 0);
  Size count = 1;
  for (int k = length(axes) - 1; k >= 0; --k) steps[axes[k]] = std::exchange(count, count * x.size(axes[k]));
  const Tensor position =
      iota(call.site(), {0, steps}, x.shape()).to(provably_le(count, INT32_MAX) ? DType::int32 : DType::int64);
  const Tensor hit = is_float(x.dtype()) ? eq(x, best) | is_nan(x) : eq(x, best);
  return {best, where(hit, position, position.like(highest(position.dtype()))).reduce(Op::min, axes)};
}

void add_extremes(Rules& rules, Op op) {
  const std::string name(info(op).name);
  rules.add({"a" + name}, [op](Call& c) { return extreme(c, c.input(), op, reduced_axes(c)); });
  rules.add({"arg" + name}, [op](Call& c) {
    only_if(c.tensor().dtype() != DType::boolean, "bool has no arg-reductions");
    return Outputs{extreme_and_position(c, op)[1]};
  });
  rules.add({name}, [op](Call& c) {
    return c.has("other") ? Outputs{map(op, {c.input(), c.input("other")})} : extreme_and_position(c, op);
  });
}

Tensor truth(Call& call, Op op) {
  // Unlike the other reductions, these read an empty list as no axes.
  const bool none = call.has("dim") && call.integers("dim").empty();
  return call.operand("self", DType::boolean).reduce(op, none ? std::vector<int>{} : reduced_axes(call));
}

Outputs variance(Call& call, bool root) {
  const Tensor x = call.widened();
  only_if(is_float(x.dtype()), "integers have no variance");
  const std::vector<int> axes = reduced_axes(call);
  const Moments found = precise_moments(x, axes);
  const double correction = call.has("correction") ? call.real("correction") : 1;
  const Tensor freedom = maximum(scalar(call.site(), count_of(x, axes), call.widest_float()) - correction, 0);
  const Tensor result = found.squared_deviations / freedom;
  return {root ? sqrt(result) : result, found.mean};
}

Tensor norm(Call& call, const Tensor& x, const std::vector<int>& axes, double order) {
  if (order == 0) return ne(x, 0).to(x.dtype()).sum(axes);
  if (order == 1 || count_of(x, axes) == 1) return abs(x).sum(axes);
  if (order == 2) return sqrt((x * x).sum(axes));
  if (std::isinf(order)) return extreme(call, abs(x), order > 0 ? Op::max : Op::min, axes);
  only_if(order > 0 || provably_le(1, count_of(x, axes)), "nothing may be reduced");
  return map(Op::pow, {map(Op::pow, {abs(x), order}).sum(axes), 1 / order});
}

Tensor vector_norm(Call& call) {
  const std::string_view order = call.spelling({"ord", "p"});
  const Tensor x = call.has("other")
                       ? (call.input() - call.input("other")).to(call.dtype()).to(arithmetic_type(call.dtype()))
                       : call.input();
  return norm(call, x, call.axes("dim", x.rank()), call.has(order) ? call.real(order) : 2);
}

Tensor renorm(Call& call) {
  const Tensor x = call.input();
  const double limit = call.real("maxnorm");
  only_if(call.real("p") > 0 && limit >= 0, "the norm or its limit is not positive");
  std::vector<int> axes = count_to(x.rank());
  std::erase(axes, call.axis("dim", x.rank()));
  const Tensor size = norm(call, x, axes, call.real("p"));
  return x * where(size > limit, limit / (size + 1e-7), 1).to(call.dtype()).to(x.dtype());
}

Tensor pairwise_distances(Call& call) {
  const Tensor a = call.input("x1");
  const Tensor b = call.input("x2");
  // PyTorch takes Euclidean distances between many points from a matrix product, with other rounding.
  const int64_t mode = call.has("compute_mode") ? call.integer("compute_mode") : 0;
  const bool few = provably_le(a.size(a.rank() - 2), 25) && provably_le(b.size(b.rank() - 2), 25);
  only_if(call.real("p") != 2 || mode == 2 || (mode == 0 && few), "it is a matrix product");
  only_if(call.real("p") >= 0 && provably_le(1, a.size(a.rank() - 1)), "the norm is not defined");
  const Tensor offsets = a.unsqueeze(a.rank() - 1) - b.unsqueeze(b.rank() - 2);
  return norm(call, offsets, {offsets.rank() - 1}, call.real("p"));
}

Tensor is_in(Call& call) {
  // Each element is compared with each candidate.
  constexpr int64_t most_candidates = 256;
  const std::string_view own = call.spelling({"elements", "element"});
  const std::string_view others = call.spelling({"test_elements", "test_element"});
  const DType type = call.common_type(own, others);
  const Tensor x = call.operand(own, type).to(arithmetic_type(type));
  const Tensor candidates = call.operand(others, type).to(arithmetic_type(type)).along(x.rank(), x.rank() + 1);
  only_if(provably_le(candidates.size(x.rank()), most_candidates), "there may be many candidates");
  only_if(!call.flag("assume_unique") && type != DType::boolean, "the elements are bool, or assumed to be unique");
  const Tensor found = eq(x.unsqueeze(x.rank()), candidates).reduce(Op::max, {x.rank()});
  return call.flag("invert") ? ~found : found;
}

Tensor log_sum_exp(Call& call) {
  const Tensor x = call.input();
  const std::vector<int> axes = reduced_axes(call);
  const Tensor top = shift_for_exp(x, axes);
  const Tensor shift = where(eq(abs(top), infinity), 0, top);
  return log(exp(x - shift).sum(axes)) + shift;
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules.add({"sum"}, [](Call& c) { return c.input().sum(reduced_axes(c)); });
  rules.add({"nansum"}, [](Call& c) {
    const Tensor x = c.widened();
    return where(is_nan(x), 0, x).to(c.dtype()).to(arithmetic_type(c.dtype())).sum(reduced_axes(c));
  });
  rules.add({"prod"}, [](Call& c) { return c.input().reduce(Op::mul, reduced_axes(c)); });
  rules.add({"mean"}, [](Call& c) {
    only_if(is_float(c.dtype()), "integers have no mean");
    return mean(c.parameter("self"), reduced_axes(c));
  });
  rules.add({"count_nonzero"},
            [](Call& c) { return c.operand("self", DType::boolean).to(DType::int64).sum(reduced_axes(c)); });
  rules.add({"any"}, [](Call& c) { return truth(c, Op::max); });
  rules.add({"all"}, [](Call& c) { return truth(c, Op::min); });
  add_extremes(rules, Op::max);
  add_extremes(rules, Op::min);
  rules.add({"aminmax"}, [](Call& c) {
    const Tensor x = c.widened();
    return Outputs{extreme(c, x, Op::min, reduced_axes(c)), extreme(c, x, Op::max, reduced_axes(c))};
  });
  rules.add({"var", "var_mean"}, [](Call& c) { return variance(c, false); });
  rules.add({"std", "std_mean"}, [](Call& c) { return variance(c, true); });
  rules.add({"linalg_vector_norm", "norm", "dist"}, vector_norm);
  rules.add({"renorm"}, renorm);
  rules.add({"_cdist_forward"}, pairwise_distances);
  rules.add({"trace"}, [](Call& c) {
    const Tensor x = c.input();
    return x.view({{0, {1}}, {0, {1}}}, {min(x.size(0), x.size(1))}).sum({0});
  });
  rules.add({"isin"}, is_in);
  rules.add({"logsumexp"}, log_sum_exp);
}

}  // namespace axfuse
