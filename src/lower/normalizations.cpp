// Softmax and the layer, group, batch and weight norms, with their gradients.

#include <cfloat>

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

using Axes = std::vector<int>;

Axes other_axes(int rank, const Axes& axes) {
  return filtered(count_to(rank), [&](int axis) { return !contains(axes, axis); });
}

Softmax softmax_of(Call& call, bool spares_masked_rows = false) {
  only_if(!call.flag("half_to_float") || call.on_gpu(), "the CPU has no such softmax");
  const Tensor x = call.input();
  return softmax(x, call.axes("dim", x.rank()), spares_masked_rows);
}

Tensor softmax_backward(Call& call, bool logarithmic) {
  call.ignore({"input_dtype"});
  const Tensor grad = call.widened("grad_output");
  const Tensor y = call.widened("output").to(grad.dtype());
  const Axes axes = call.axes("dim", y.rank());
  return logarithmic ? multiply_add(-exp(y), grad.sum(axes), grad) : y * (grad - (grad * y).sum(axes));
}

/// An input with statistics taken over `axes`, and per-channel parameters of `parameter_shape` that broadcast to it.
struct Norm {
  Tensor x;
  Axes axes;
  Shape parameter_shape;

  [[nodiscard]] Tensor count() const { return scalar(x.site(), count_of(x, axes), x.dtype()); }
  [[nodiscard]] Tensor parameter(Call& call, std::string_view name) const {
    const DType given = call.tensor(name).dtype();
    only_if(given == x.dtype() || given == call.tensor("input").dtype(), "a parameter has another type");
    return call.operand(name, x.dtype()).reshape(parameter_shape);
  }
  [[nodiscard]] Tensor statistic(Call& call, std::string_view name) const {
    Shape shape = x.shape();
    for (const int axis : axes) shape[axis] = 1;
    return call.operand(name, x.dtype()).reshape(shape);
  }
  [[nodiscard]] Tensor times_weight(Call& call, const Tensor& value) const {
    return call.has("weight") ? value * parameter(call, "weight") : value;
  }
  [[nodiscard]] Tensor affine(Call& call, const Tensor& value, const Tensor& scale) const {
    return call.has("bias") ? multiply_add(value, scale, parameter(call, "bias")) : value * scale;
  }

  /// The gradient of the input over `inverse_std`, given that of the normalized values and the sum of their `products`.
  [[nodiscard]] Tensor unscaled_gradient(Call& call, const Tensor& grad, const Tensor& normalized,
                                         const Tensor& products, const Tensor& inverse_std) const {
    const Tensor centered = grad - mean(grad, axes);
    // Two values normalize to nearly 1 and -1 whatever they are, and the general formula cancels down to its rounding.
    if (count_of(x, axes) == 2 && call.has("eps")) return centered * (call.real("eps") * inverse_std * inverse_std);
    return multiply_add(normalized, -(products / count()), centered);
  }
};

Tensor inverse_std_of(Call& call, const Tensor& variance) { return 1 / sqrt(variance + call.real("eps")); }

Norm layer_norm_of(Call& call) {
  const Tensor x = call.widened("input");
  Norm norm{x, count_to(x.rank()), call.sizes("normalized_shape")};
  norm.axes.erase(norm.axes.begin(), norm.axes.end() - length(norm.parameter_shape));
  return norm;
}

Norm group_norm_of(Call& call) {
  call.ignore({"N", "C", "HxW"});
  const Tensor x = call.widened("input");
  const Size groups = call.size("group");
  Shape grouped = with_size(x.shape(), 1, floor_div(x.size(1), groups));
  grouped.insert(grouped.begin() + 1, groups);
  const int rank = length(grouped);
  return {x.reshape(grouped), other_axes(rank, {0, 1}), with_size(with_size(Shape(rank, 1), 1, groups), 2, grouped[2])};
}

Norm batch_norm_of(Call& call) {
  const Tensor x = call.widened("input");
  return {x, other_axes(x.rank(), {1}), with_size(Shape(x.rank(), 1), 1, x.size(1))};
}

Outputs normalize(Call& call, const Norm& norm, bool weight_varies_fastest) {
  only_if(count_of(norm.x, norm.axes) != 0, "there is nothing to take statistics of");
  const auto [center, squares] = moments(norm.x, norm.axes);
  const Tensor inverse_std = inverse_std_of(call, squares / norm.count());
  const Tensor deviation = norm.x - center;
  const Tensor y = weight_varies_fastest && call.has("weight")
                       ? norm.affine(call, deviation * inverse_std, norm.parameter(call, "weight"))
                       : norm.affine(call, deviation, norm.times_weight(call, inverse_std));
  return {y.reshape(call.tensor("input").shape()), center, inverse_std};
}

Outputs normalize_backward(Call& call, const Norm& norm) {
  call.ignore({"output_mask", "bias", "eps"});
  only_if(!norm.x.is_empty(), "the input is empty");
  const Tensor grad = call.operand("grad_out", norm.x.dtype()).reshape(norm.x.shape());
  const Tensor inverse_std = norm.statistic(call, "rstd");
  const Tensor normalized = (norm.x - norm.statistic(call, "mean")) * inverse_std;
  const int leading = norm.x.rank() - length(norm.parameter_shape);
  const Axes shared = filtered(count_to(norm.x.rank()),
                               [&](int axis) { return axis < leading || norm.parameter_shape[axis - leading] == 1; });
  const Tensor weighted = norm.times_weight(call, grad);
  const Tensor input_grad =
      norm.unscaled_gradient(call, weighted, normalized, (weighted * normalized).sum(norm.axes), inverse_std) *
      inverse_std;
  return {input_grad.reshape(call.tensor("input").shape()), (grad * normalized).sum(shared), grad.sum(shared)};
}

/// Group norm with every large tensor by channel. Where channels are innermost, a group's few channels would otherwise
/// be a short inner loop.
struct Channels {
  Tensor x;
  Size groups;

  static std::optional<Channels> of(Call& call) {
    constexpr int64_t long_plane = 64;
    const Tensor x = call.widened("input");
    if (is_for_gpu(x) || x.is_empty() || count_of(x, other_axes(x.rank(), {0, 1})).hint() < long_plane)
      return std::nullopt;
    call.ignore({"N", "C", "HxW"});
    return Channels{x, call.size("group")};
  }

  [[nodiscard]] Axes plane() const { return other_axes(x.rank(), {0, 1}); }
  [[nodiscard]] Shape grouped() const { return {x.size(0), groups, floor_div(x.size(1), groups)}; }
  [[nodiscard]] Norm norm() const { return {x, plane(), with_size(Shape(x.rank(), 1), 1, x.size(1))}; }

  /// Each group's mean, from the sums of its planes.
  [[nodiscard]] Tensor mean_of(const Tensor& sums) const {
    return sums.reshape(grouped()).sum({2}) / scalar(x.site(), count_of(x, plane()) * grouped()[2], x.dtype());
  }
  [[nodiscard]] Tensor spread(const Tensor& by_group) const {
    const Shape shape = with_size(norm().parameter_shape, 0, x.size(0));
    return row_major(by_group.reshape(with_size(grouped(), 2, 1)).expand(grouped()).reshape(shape));
  }
};

Outputs group_norm(Call& call) {
  const std::optional<Channels> channels = Channels::of(call);
  if (!channels) return normalize(call, group_norm_of(call), false);
  const Norm norm = channels->norm();
  const Tensor center = channels->mean_of(norm.x.sum(norm.axes));
  const Tensor deviation = norm.x - channels->spread(center);
  const Tensor inverse_std = inverse_std_of(call, channels->mean_of((deviation * deviation).sum(norm.axes)));
  return {norm.affine(call, deviation, norm.times_weight(call, channels->spread(inverse_std))), center, inverse_std};
}

Outputs group_norm_backward(Call& call) {
  const std::optional<Channels> channels = Channels::of(call);
  if (!channels) return normalize_backward(call, group_norm_of(call));
  call.ignore({"output_mask", "eps"});
  const Norm norm = channels->norm();
  const Tensor grad = call.operand("grad_out", norm.x.dtype());
  const Tensor inverse_std = channels->spread(call.operand("rstd", norm.x.dtype()));
  const Tensor normalized = (norm.x - channels->spread(call.operand("mean", norm.x.dtype()))) * inverse_std;
  const Tensor products = (grad * normalized).sum(norm.axes);
  const Tensor sums = grad.sum(norm.axes);
  const auto mean_of = [&](const Tensor& planes) {
    return channels->spread(channels->mean_of(norm.times_weight(call, planes)));
  };
  const Tensor centered = norm.times_weight(call, grad) - mean_of(sums);
  return {multiply_add(normalized, -mean_of(products), centered) * inverse_std, products.sum({0}), sums.sum({0})};
}

/// PyTorch has an operator for this on the GPU. With symbolic sizes, tracing leaves arbitrary numbers in its shape.
Norm rms_norm_of(Call& call) {
  Norm norm = layer_norm_of(call);
  norm.parameter_shape = transformed(norm.axes, [&](int axis) { return norm.x.size(axis); });
  return norm;
}

Outputs rms_norm(Call& call) {
  const Norm norm = rms_norm_of(call);
  const double epsilon = norm.x.dtype() == DType::float64 ? DBL_EPSILON : FLT_EPSILON;
  const Tensor scale = 1 / sqrt(mean(norm.x * norm.x, norm.axes) + (call.has("eps") ? call.real("eps") : epsilon));
  return {norm.times_weight(call, norm.x * scale), scale};
}

Outputs rms_norm_backward(Call& call) {
  call.ignore({"output_mask"});
  const Norm norm = rms_norm_of(call);
  const Tensor grad = call.operand("grad_out", norm.x.dtype());
  const Tensor scale = norm.statistic(call, "rstd");
  const Tensor normalized = norm.x * scale;
  const Tensor weighted = norm.times_weight(call, grad);
  return {multiply_add(normalized, -mean(weighted * normalized, norm.axes), weighted) * scale,
          (grad * normalized).sum(other_axes(norm.x.rank(), norm.axes))};
}

Outputs batch_norm(Call& call) {
  const Norm norm = batch_norm_of(call);
  only_if(!norm.x.is_empty(), "the input is empty");
  const DType type = norm.x.dtype();
  const double momentum = call.real("momentum");
  const auto output = [&](const Tensor& center, const Tensor& inverse_std) {
    return norm.affine(call, norm.x - center, norm.times_weight(call, inverse_std));
  };
  if (!call.flag("training")) {
    const Tensor center = norm.parameter(call, "running_mean");
    const Tensor variance = norm.parameter(call, "running_var");
    const Tensor inverse_std = inverse_std_of(call, variance);
    // On the CPU these results are empty.
    const auto saved = [&](int k, const Tensor& value) {
      return call.wants(k) && product(call.result(k).shape) == 0 ? norm.x.like(0.0).expand(call.result(k).shape)
                                                                 : value;
    };
    return {output(center, inverse_std), saved(1, center), saved(2, inverse_std), center, variance};
  }
  const auto [center, squares] = precise_moments(norm.x, norm.axes);
  const Tensor count = scalar(call.site(), count_of(norm.x, norm.axes), call.widest_float());
  const Tensor inverse_std = inverse_std_of(call, squares / count).to(type);
  Outputs outputs = {output(center.to(type), inverse_std), center, inverse_std};
  if (call.op() != "_native_batch_norm_legit_functional") return outputs;
  const auto running = [&](std::string_view name, const Tensor& batch) {
    return momentum * batch + (1 - momentum) * norm.parameter(call, name).to(call.widest_float());
  };
  outputs.insert(outputs.end(), {running("running_mean", center), running("running_var", squares / (count - 1))});
  return outputs;
}

Outputs batch_norm_backward(Call& call) {
  call.ignore({"output_mask", "running_mean", "running_var", "save_mean", "save_invstd", "eps"});
  const Norm norm = batch_norm_of(call);
  const bool training = call.flag("train");
  const Tensor grad = call.operand("grad_out", norm.x.dtype());
  const Tensor inverse_std =
      training ? norm.parameter(call, "save_invstd") : inverse_std_of(call, norm.parameter(call, "running_var"));
  const Tensor deviation = norm.x - norm.parameter(call, training ? "save_mean" : "running_mean");
  const Tensor products = (grad * deviation).sum(norm.axes) * inverse_std;
  const Tensor unscaled =
      training ? norm.unscaled_gradient(call, grad, deviation * inverse_std, products, inverse_std) : grad;
  return {unscaled * norm.times_weight(call, inverse_std), products, grad.sum(norm.axes)};
}

/// The axes that a weight's direction is normalized over.
Axes direction_axes(Call& call, const Tensor& direction, const Tensor& gain) {
  const int kept = call.axis("dim", direction.rank());
  only_if(direction.rank() > 1 && gain.shape() == with_size(Shape(direction.rank(), 1), kept, direction.size(kept)),
          "the gain does not fit the weight");
  return other_axes(direction.rank(), {kept});
}

Outputs weight_norm(Call& call) {
  const Tensor direction = call.widened("v");
  const Tensor gain = call.operand("g", direction.dtype());
  const Tensor norm = sqrt((direction * direction).sum(direction_axes(call, direction, gain)));
  return {direction * (gain / norm), norm};
}

Outputs weight_norm_backward(Call& call) {
  const Tensor direction = call.widened("saved_v");
  const auto input = [&](std::string_view name) { return call.operand(name, direction.dtype()); };
  const Tensor norm = input("saved_norms");
  const Tensor gain_gradient =
      (input("grad_w") * direction).sum(direction_axes(call, direction, input("saved_g"))) / norm;
  const Tensor scale = input("saved_g") / norm;
  return {scale * input("grad_w") - scale * gain_gradient / norm * direction, gain_gradient};
}

}  // namespace

void add_normalization_rules(Rules& rules) {
  rules.add_real({"_softmax"}, [](Call& c) { return softmax_of(c).probabilities(); });
  rules.add_real({"_safe_softmax"}, [](Call& c) { return softmax_of(c, true).probabilities(); });
  rules.add_real({"_log_softmax"}, [](Call& c) {
    const Softmax parts = softmax_of(c);
    return parts.shifted - log(parts.total);
  });
  rules.add_real({"_softmax_backward_data"}, [](Call& c) { return softmax_backward(c, false); });
  rules.add_real({"_log_softmax_backward_data"}, [](Call& c) { return softmax_backward(c, true); });
  rules.add_real({"native_layer_norm"}, [](Call& c) { return normalize(c, layer_norm_of(c), true); });
  rules.add_real({"native_layer_norm_backward"}, [](Call& c) { return normalize_backward(c, layer_norm_of(c)); });
  rules.add_real({"_fused_rms_norm"}, rms_norm);
  rules.add_real({"_fused_rms_norm_backward"}, rms_norm_backward);
  rules.add_real({"native_group_norm"}, group_norm);
  rules.add_real({"native_group_norm_backward"}, group_norm_backward);
  rules.add_real({"native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training",
                  "_native_batch_norm_legit_functional"},
                 batch_norm);
  rules.add_real({"native_batch_norm_backward"}, batch_norm_backward);
  rules.add_real({"_weight_norm_interface"}, weight_norm);
  rules.add_real({"_weight_norm_interface_backward"}, weight_norm_backward);
}

}  // namespace axfuse
