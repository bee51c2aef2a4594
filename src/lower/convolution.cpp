// Convolutions, as products over windows of the input with its channels last.

#include "ir/support.h"
#include "lower/contraction.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

/// Reordering this many weights on every call takes longer than PyTorch's, unless each serves this many pixels.
constexpr double large_kernel = 256 * 1024;
constexpr int64_t pixels_for_large_kernel = 128;

/// Below this many channels, or with its channels first, a short filter runs along rows of this length.
constexpr int64_t few_channels = 8;
constexpr int64_t long_row = 16;
constexpr double most_taps = 128;
constexpr double most_trained_taps = 49;

/// How windows move along one spatial axis.
struct Stepping {
  Size taps, count;
  int64_t stride = 1, dilation = 1;
  Size before, after;  ///< zeros around the input
};

/// `x` with `parts` in place of `count` axes from `axis` on.
Tensor regrouped(const Tensor& x, int axis, int count, const Shape& parts) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + count), parts.begin(), parts.end());
  return x.reshape(shape);
}

/// The input as `[batch, outputs..., taps..., channels]`.
Tensor windows_of(Tensor x, const std::vector<Stepping>& axes, bool needs_channels_last) {
  const int spatial = length(axes);
  IndexMap source(spatial + 2, Affine{0, Shape(2 * spatial + 2, 0)});
  source.front().steps.front() = source.back().steps.back() = 1;
  Shape shape(2 * spatial + 2, x.size(0));
  shape.back() = x.size(spatial + 1);
  for (int k = 0; k < spatial; ++k) {
    const Stepping& axis = axes[k];
    x = with_borders(x, k + 1, axis.before, axis.after, 0.0);
    needs_channels_last |= axis.before != 0 || axis.taps != 1;
    source[k + 1].steps[k + 1] = axis.stride;
    source[k + 1].steps[k + 1 + spatial] = axis.dilation;
    shape[k + 1] = axis.count;
    shape[k + 1 + spatial] = axis.taps;
  }
  return (needs_channels_last ? row_major(x) : x).view(source, shape);
}

std::vector<int> axes_between(int first, int end) {
  return transformed(count_to(end - first), [&](int k) { return first + k; });
}

/// Each result channel reads one input channel, so vectors run along the channels of both factors.
Tensor depthwise(const Tensor& x, const Tensor& weight, const std::vector<Stepping>& axes) {
  const int last = x.rank() - 1;
  const Size channels = weight.size(0);
  const Tensor single = x.unsqueeze(last + 1);
  const Tensor repeated = single.expand(with_size(single.shape(), last + 1, floor_div(channels, x.size(last))));
  const Tensor windows = windows_of(regrouped(repeated, last, 2, {channels}), axes, true);
  return contract(windows, row_major(weight.squeeze({1}).move_axis(0, last - 1)),
                  axes_between(last, windows.rank() - 1), channels);
}

/// Whether each result channel reads one input channel, and vectors are better filled along the rows than across
/// channels.
bool runs_along_rows(const Tensor& input, const Tensor& weight, const std::vector<Stepping>& axes) {
  const bool has_channels_first = input.size(1) != 1 && input.is_contiguous_along(input.rank() - 1);
  return weight.size(1) == 1 && axes.back().stride == 1 && axes.back().count.hint() >= long_row &&
         estimate(with_size(weight.shape(), 0, 1)) <= most_taps &&
         (has_channels_first || weight.size(0).constant() < few_channels);
}

/// The input as `[batch, channels, outputs..., taps...]`, in its arithmetic type and with no change of layout.
Tensor windows_in_place(const Tensor& input, const std::vector<Stepping>& axes) {
  Tensor windows = input.to(arithmetic_type(input.dtype()));
  for (int k = 0; k < length(axes); ++k) windows = with_borders(windows, k + 2, axes[k].before, axes[k].after, 0.0);
  for (int k = 0; k < length(axes); ++k) {
    Shape shape = with_size(windows.shape(), k + 2, axes[k].count);
    shape.push_back(axes[k].taps);
    windows = windows.view(window_map(windows.rank(), k + 2, axes[k].stride, axes[k].dilation), shape);
  }
  return windows;
}

/// Each result channel reads one input channel. The operands and the result have their channels first.
Tensor along_rows(const Tensor& input, const Tensor& weight, const std::vector<Stepping>& axes) {
  const int spatial = length(axes);
  const Tensor windows = windows_in_place(input, axes);
  const DType type = windows.dtype();
  Shape filters = {input.size(1), floor_div(weight.size(0), input.size(1))};
  filters.resize(2 + spatial, 1);
  const Tensor terms = windows.unsqueeze(2) * regrouped(weight.to(type), 0, 2, filters);
  const std::vector<int> taps = axes_between(spatial + 3, terms.rank());
  return regrouped(terms.sum(taps).squeeze(taps), 1, 2, {weight.size(0)});
}

/// `x` and the result have their channels last. `weight` is `[results, inputs in a group, taps...]`.
Tensor convolved(const Tensor& x, const Tensor& weight, const std::vector<Stepping>& axes, const Size& groups) {
  if (weight.size(1) == 1 && groups != 1) return depthwise(x, weight, axes);
  const int spatial = length(axes);
  const int channels = 2 * spatial + 1;
  const Tensor rows =
      regrouped(windows_of(x, axes, false), channels, 1, {groups, weight.size(1), 1}).move_axis(channels, spatial + 1);
  const Size columns = floor_div(weight.size(0), groups);
  const Tensor filters = regrouped(weight, 0, 1, {groups, columns}).move_axis(2, spatial + 2).move_axis(1, spatial + 2);
  const Tensor result = contract(rows, in_panels(filters, 1), axes_between(spatial + 2, rows.rank() - 1), columns);
  return regrouped(result, spatial + 1, 2, {weight.size(0)});
}

/// With stride s, the results at every s-th position are an ordinary convolution with every s-th tap, reversed. One
/// convolution computes all these phases as channels, which are then interleaved.
Tensor transposed_convolution(const Tensor& x, const Tensor& filters, const std::vector<Stepping>& given,
                              const Size& groups) {
  const int spatial = length(given);
  const Size columns = filters.size(1);
  Tensor weight = regrouped(filters, 0, 1, {groups, floor_div(filters.size(0), groups)}).move_axis(2, 1);
  std::vector<Stepping> axes;
  Shape phases = {groups};
  for (int k = 0; k < spatial; ++k) {
    const Stepping& axis = given[k];
    const Size taps = floor_div(axis.taps, axis.stride);
    const int at = 3 + 2 * k;  // after the groups, the k phases so far, both kinds of channels and k axes of taps
    weight = regrouped(weight, at, 1, {taps, axis.stride});
    weight = weight.slice(at, taps - 1, taps, -1).move_axis(at + 1, k + 1);
    const Size count = max(ceil_div(axis.before + axis.count, axis.stride), x.size(k + 1));
    axes.push_back({taps, count, 1, 1, taps - 1, count - x.size(k + 1)});
    phases.emplace_back(axis.stride);
  }
  phases.push_back(columns);
  Tensor result = regrouped(convolved(x, regrouped(weight, 0, spatial + 2, {product(phases)}), axes, groups),
                            spatial + 1, 1, phases);
  for (int k = 0; k < spatial; ++k) {
    result = regrouped(result.move_axis(spatial + 2, k + 2), k + 1, 2, {axes[k].count * given[k].stride});
    result = result.slice(k + 1, given[k].before, given[k].count);
  }
  return regrouped(result, spatial + 1, 2, {groups * columns});
}

std::vector<Stepping> steppings_of(Call& call, const Shape& filter, const Shape& result) {
  return transformed(count_to(length(filter) - 2), [&](int k) {
    const auto setting = [&](std::string_view name) {
      const std::vector<int64_t> given = call.integers(name);
      return given.at(std::min(k, length(given) - 1));
    };
    const Stepping axis{filter[k + 2],       result[k + 2],      setting("stride"),
                        setting("dilation"), setting("padding"), setting("padding")};
    only_if(axis.stride > 0 && axis.dilation > 0 && setting("padding") >= 0, "a setting is out of range");
    call.expect_at_most(1, axis.count, "the input is smaller than the kernel");
    return axis;
  });
}

/// Whether each channel has one short filter of its own that moves a step at a time. Its gradients are then plain sums.
bool is_plain_filter(Call& call, const std::vector<Stepping>& axes) {
  const Tensor weight = call.tensor("weight");
  const auto is_plain = [](const Stepping& axis) {
    return axis.stride == 1 && provably_le(axis.before, (axis.taps - 1) * axis.dilation);
  };
  return !call.flag("transposed") && is_static(weight.shape()) && weight.size(1) == 1 &&
         call.size("groups") == weight.size(0) && estimate(with_size(weight.shape(), 0, 1)) <= most_trained_taps &&
         std::ranges::all_of(axes, is_plain);
}

bool has_channels_last(const Tensor& image) { return image.size(1) != 1 && image.seems_innermost(1); }

Outputs filter_gradients(Call& call) {
  call.ignore({"bias_sizes", "output_padding", "output_mask"});
  const Tensor input = call.tensor("input");
  const Tensor grad = call.widened("grad_output");
  Tensor weight = call.tensor("weight");
  only_if(input.rank() == weight.rank() && provably_le(1, product(grad.shape())),
          "the input may be empty or unbatched");
  const std::vector<Stepping> axes = steppings_of(call, weight.shape(), grad.shape());
  only_if(is_plain_filter(call, axes), "it is not a short filter over one channel each");
  only_if_generated(call, input.dtype(), product(grad.shape()), true);

  const int spatial = length(axes);
  std::vector<int> positions = axes_between(2, 2 + spatial);
  positions.push_back(0);
  Shape per_window = grad.shape();
  per_window.resize(2 + 2 * spatial, 1);
  const Tensor of_weight = (windows_in_place(input, axes) * grad.reshape(per_window)).sum(positions);

  std::vector<Stepping> backwards = axes;
  for (int k = 0; k < spatial; ++k) {
    Stepping& axis = backwards[k];
    axis.count = input.size(k + 2);
    axis.before = axis.after = (axis.taps - 1) * axis.dilation - axis.before;
    weight = weight.slice(k + 2, axis.taps - 1, axis.taps, -1);
  }
  const int last = grad.rank() - 1;
  const Tensor of_input =
      has_channels_last(input)
          ? depthwise(call.tensor("grad_output").move_axis(1, last), weight, backwards).move_axis(last, 1)
          : along_rows(grad, weight, backwards);
  return {of_input, of_weight.reshape(weight.shape()), grad.sum(positions)};
}

Tensor convolution(Call& call) {
  const Tensor input = call.tensor("input");
  const Tensor weight = call.tensor("weight");
  const Size groups = call.size("groups");
  const bool is_transposed = call.flag("transposed");
  only_if(input.rank() == weight.rank() && !input.is_empty() && !weight.is_empty(), "the input is empty or unbatched");
  only_if(input.dtype() == weight.dtype(), "the types differ");
  const Shape filter = weight.shape();
  only_if(is_static(filter) && provably_le(1, groups) && groups.is_static() && exact_div(filter[0], groups),
          "the kernel's size is symbolic, or does not divide into groups");
  only_if(!call.has("bias") ||
              (call.tensor("bias").dtype() == input.dtype() && call.tensor("bias").shape() == Shape{call.shape()[1]}),
          "the bias does not fit");
  const Size channels = is_transposed ? filter[0] : filter[1] * groups;
  call.expect_equal({input.size(1)}, {channels}, "the input's channels do not match the kernel's");
  const std::vector<Stepping> axes = steppings_of(call, filter, call.shape());
  const std::vector<int64_t> extra = call.integers("output_padding");
  // Filling the last phase up with zero taps would turn an infinite input into NaN at places that it does not reach.
  const auto has_whole_phases = [&](const Stepping& axis) {
    return axis.dilation == 1 && exact_div(axis.taps, axis.stride) &&
           std::ranges::all_of(extra, [&](int64_t more) { return more >= 0 && more < axis.stride; });
  };
  only_if(!is_transposed || std::ranges::all_of(axes, has_whole_phases),
          "it is transposed, and dilated or not a whole number of strides wide");

  const Size pixels = product(with_size(call.shape(), 1, 1));
  const bool is_large_kernel =
      groups == 1 && product(filter) != filter[0] * filter[1] && estimate(filter) >= large_kernel;
  const ProductPolicy& policy = call.site().graph->products;
  // Where PyTorch runs the backward, it needs every input and result with its channels first, and the copies take all
  // the gain.
  const bool trains = policy.use == ProductPolicy::Use::where_faster_in_training;
  const bool has_own_gradient = trains && is_plain_filter(call, axes);
  const bool by_rows =
      has_own_gradient ? !has_channels_last(input) : !is_transposed && runs_along_rows(input, weight, axes);
  const bool library_has_units = filter[1] != 1 && policy.units_for(input.dtype()) != ProductPolicy::Units::none;
  const bool gains = !trains && !library_has_units && (!is_large_kernel || pixels.hint() >= pixels_for_large_kernel);
  only_if_generated(call, input.dtype(), pixels, by_rows || has_own_gradient || gains);

  const int last = input.rank() - 1;
  const Tensor x = input.expand(with_size(input.shape(), 1, channels));
  const auto across_channels = is_transposed ? transposed_convolution : convolved;
  Tensor result = by_rows ? along_rows(x, weight, axes).move_axis(1, last)
                          : across_channels(x.move_axis(1, last), weight, axes, groups);
  if (call.has("bias")) result = result + call.widened("bias");
  return result.move_axis(result.rank() - 1, 1);
}

}  // namespace

void add_convolution_rules(Rules& rules) {
  rules.add({"convolution"}, convolution);
  rules.add_real({"convolution_backward"}, filter_gradients);
}

}  // namespace axfuse
