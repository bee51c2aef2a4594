// Loss functions and their gradients.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

enum class Reduction : uint8_t { none, mean, sum };

Reduction reduction_of(Call& call) { return static_cast<Reduction>(call.integer("reduction")); }

Tensor reduced(Call& call, const Tensor& loss) {
  const std::vector<int> axes = count_to(loss.rank());
  if (reduction_of(call) == Reduction::none) return loss;
  return reduction_of(call) == Reduction::mean ? mean(loss, axes) : loss.sum(axes);
}

/// The gradient that reaches each element's loss.
Tensor loss_gradient(Call& call) {
  const Tensor grad = call.input("grad_output");
  if (reduction_of(call) != Reduction::mean) return grad;
  return grad / scalar(call.site(), product(call.tensor().shape()), grad.dtype());
}

Tensor weighted(Call& call, const Tensor& value) { return call.has("weight") ? value * call.input("weight") : value; }

Tensor error_of(Call& call) { return call.input() - call.input("target"); }

/// The classes that `nll_loss` picks, with the class axis kept at size 1.
struct Targets {
  int axis;
  Tensor ignored, classes, weight;

  static Targets of(Call& call) {
    const Tensor x = call.widened();
    const int axis = x.rank() == 1 ? 0 : 1;
    only_if(call.tensor("target").dtype() == DType::int64, "the target is not int64");
    const Tensor given = call.tensor("target").reshape(with_size(x.shape(), axis, 1));
    const Tensor ignored = eq(given, call.operand("ignore_index", DType::int64));
    const Tensor bad = ~ignored & ((given < 0) | (given >= scalar(call.site(), x.size(axis), DType::int64)));
    call.check(bad, given, ErrorKind::index, "target {value} is out of bounds for {bound} classes", x.size(axis));
    Targets targets{axis, ignored, given, x.like(1.0)};
    if (call.has("weight"))
      targets.weight = targets.pick(call.widened("weight").along(axis, x.rank()).expand(x.shape()));
    return targets;
  }

  [[nodiscard]] Tensor pick(const Tensor& scores) const {
    return gather(scores, along_one_axis(axis, classes, false, classes.shape()));
  }
};

Outputs nll_loss(Call& call) {
  const Targets targets = Targets::of(call);
  const Tensor loss = where(targets.ignored, 0, -targets.pick(call.widened()) * targets.weight);
  const std::vector<int> axes = count_to(loss.rank());
  const Tensor total_weight = where(targets.ignored, 0, targets.weight).sum(axes);
  if (reduction_of(call) == Reduction::none) return {loss, loss.rank() == 1 ? total_weight : loss.like(0.0)};
  return {reduction_of(call) == Reduction::mean ? loss.sum(axes) / total_weight : loss.sum(axes), total_weight};
}

Tensor nll_loss_backward(Call& call) {
  call.ignore({"total_weight"});
  const Targets targets = Targets::of(call);
  Tensor grad = call.input("grad_output");
  if (reduction_of(call) == Reduction::none) grad = grad.reshape(targets.classes.shape());
  if (reduction_of(call) == Reduction::mean) grad = grad / call.input("total_weight");
  // Narrow positions keep the comparison at the floats' vector width.
  const DType type = provably_le(call.shape()[targets.axis], INT32_MAX) ? DType::int32 : DType::int64;
  const Tensor picked = eq(positions(call.site(), call.shape(), targets.axis).to(type), targets.classes.to(type));
  return where(picked, where(targets.ignored, 0, -grad * targets.weight), 0);
}

Tensor binary_cross_entropy(Call& call) {
  only_if(call.tensor("target").dtype() == call.tensor().dtype(), "the target has another type");
  const Tensor p = call.input();
  const Tensor target = call.input("target").reshape(p.shape());
  call.check(~((p >= 0) & (p <= 1)), "all elements of input should be between 0 and 1");
  call.check(~((target >= 0) & (target <= 1)), "all elements of target should be between 0 and 1");
  return reduced(call, weighted(call, (target - 1) * maximum(log1p(-p), -100) - target * maximum(log(p), -100)));
}

Tensor binary_cross_entropy_with_logits(Call& call) {
  const Tensor x = call.input();
  const Tensor target = call.input("target");
  Tensor log_sigmoid = minimum(x, 0) - log1p(exp(-abs(x)));
  if (call.has("pos_weight")) log_sigmoid = log_sigmoid * ((call.input("pos_weight") - 1) * target + 1);
  return reduced(call, weighted(call, (1 - target) * x - log_sigmoid));
}

Tensor smooth_l1_loss(Call& call) {
  const double beta = call.real("beta");
  only_if(beta >= 0, "beta is negative");
  const Tensor distance = abs(error_of(call));
  return reduced(call, where(distance < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta));
}

Tensor huber_loss(Call& call) {
  const double delta = call.real("delta");
  only_if(delta > 0, "delta is not positive");
  const Tensor distance = abs(error_of(call));
  return reduced(call, where(distance < delta, 0.5 * distance * distance, delta * (distance - 0.5 * delta)));
}

}  // namespace

void add_loss_rules(Rules& rules) {
  rules.add_real({"nll_loss_forward", "nll_loss2d_forward"}, nll_loss);
  rules.add_real({"nll_loss_backward", "nll_loss2d_backward"}, nll_loss_backward);
  rules.add_real({"mse_loss"}, [](Call& c) { return reduced(c, error_of(c) * error_of(c)); });
  rules.add_real({"mse_loss_backward"}, [](Call& c) { return 2 * error_of(c) * loss_gradient(c); });
  rules.add_real({"smooth_l1_loss"}, smooth_l1_loss);
  rules.add_real({"smooth_l1_loss_backward"}, [](Call& c) {
    only_if(c.real("beta") > 0, "beta is not positive");
    return clamp(error_of(c) / c.real("beta"), -1, 1) * loss_gradient(c);
  });
  rules.add_real({"huber_loss"}, huber_loss);
  rules.add_real({"huber_loss_backward"},
                 [](Call& c) { return clamp(error_of(c), -c.real("delta"), c.real("delta")) * loss_gradient(c); });
  rules.add_real({"soft_margin_loss"}, [](Call& c) { return reduced(c, log1p(exp(-c.input() * c.input("target")))); });
  rules.add_real({"binary_cross_entropy"}, binary_cross_entropy);
  rules.add_real({"binary_cross_entropy_backward"}, [](Call& c) {
    const Tensor p = c.input();
    return weighted(c, loss_gradient(c) * (p - c.input("target").reshape(p.shape())) / maximum((1 - p) * p, 1e-12));
  });
  rules.add_real({"binary_cross_entropy_with_logits"}, binary_cross_entropy_with_logits);
}

}  // namespace axfuse
