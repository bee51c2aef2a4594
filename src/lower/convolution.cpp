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
/// PyTorch's convolution has so much overhead that even one pixel counts as this many.
constexpr int64_t few_pixels = 8;

/// The input as `[batch, outputs..., taps..., channels]`.
Tensor windows_of(Call& call, Tensor x, const Shape& taps, bool needs_channels_last) {
  const int spatial = length(taps);
  const auto setting = [&](std::string_view name, int k) {
    const std::vector<int64_t> given = call.integers(name);
    return given.at(std::min(k, length(given) - 1));
  };
  IndexMap source(spatial + 2, Affine{0, Shape(2 * spatial + 2, 0)});
  source.front().steps.front() = source.back().steps.back() = 1;
  Shape shape(2 * spatial + 2, x.size(0));
  shape.back() = x.size(spatial + 1);
  for (int k = 0; k < spatial; ++k) {
    const int64_t padding = setting("padding", k);
    const Tensor border = x.like(0.0).expand(with_size(x.shape(), k + 1, padding));
    x = concat({border, x, border}, k + 1);
    needs_channels_last |= padding > 0 || taps[k] != 1;
    source[k + 1].steps[k + 1] = setting("stride", k);
    source[k + 1].steps[k + 1 + spatial] = setting("dilation", k);
    shape[k + 1] = call.shape()[k + 2];
    shape[k + 1 + spatial] = taps[k];
    call.expect_at_most(1, shape[k + 1], "the input is smaller than the kernel");
  }
  return (needs_channels_last ? row_major(x) : x).view(source, shape);
}

std::vector<int> axes_between(int first, int end) {
  return transformed(count_to(end - first), [&](int k) { return first + k; });
}

/// Each result channel reads one input channel, so vectors run along the channels of both factors.
Tensor depthwise(Call& call, Tensor x, const Tensor& weight, const Shape& taps) {
  const int last = x.rank() - 1;
  const Size channels = weight.size(0);
  Shape repeated = x.shape();
  repeated.push_back(floor_div(channels, x.size(last)));
  x = x.unsqueeze(last + 1).expand(repeated).reshape(with_size(x.shape(), last, channels));
  const Tensor windows = windows_of(call, x, taps, true);
  return contract(windows, row_major(weight.squeeze({1}).move_axis(0, last - 1)),
                  axes_between(last, windows.rank() - 1), channels);
}

Tensor grouped(Call& call, const Tensor& x, const Tensor& weight, const Shape& taps, const Size& groups) {
  const int spatial = length(taps);
  const Tensor windows = windows_of(call, x, taps, false);
  Shape split = with_size(windows.shape(), windows.rank() - 1, groups);
  split.insert(split.end(), {weight.size(1), 1});
  const Tensor rows = windows.reshape(split).move_axis(windows.rank() - 1, spatial + 1);

  const Size columns = floor_div(weight.size(0), groups);
  Shape filters = with_size(weight.shape(), 0, columns);
  filters.insert(filters.begin(), groups);
  const Tensor panels = in_panels(weight.reshape(filters).move_axis(2, spatial + 2).move_axis(1, spatial + 2), 1);
  const Tensor result = contract(rows, panels, axes_between(spatial + 2, rows.rank() - 1), columns);
  Shape joined = result.shape();
  joined.pop_back();
  return result.reshape(with_size(joined, spatial + 1, weight.size(0)));
}

Tensor convolution(Call& call) {
  call.ignore({"output_padding"});
  const Tensor input = call.tensor("input");
  const Tensor weight = call.tensor("weight");
  const Size groups = call.size("groups");
  only_if(!call.flag("transposed"), "transposed convolutions are not lowered");
  only_if(input.rank() == weight.rank() && !input.is_empty() && !weight.is_empty(), "the input is empty or unbatched");
  only_if(input.dtype() == weight.dtype() && (!call.has("bias") || call.tensor("bias").dtype() == input.dtype()),
          "the types differ");
  const Shape filter = weight.shape();
  only_if(std::ranges::all_of(filter, &Size::is_static) && groups.is_static(), "the kernel's size is symbolic");
  call.expect_equal({input.size(1)}, {filter[1] * groups}, "the input's channels do not match the kernel's");
  const Shape taps(filter.begin() + 2, filter.end());
  const Size pixels = product(with_size(call.shape(), 1, 1));
  const bool is_large_kernel = groups == 1 && product(taps) != 1 && estimate(filter) >= large_kernel;
  only_if_generated(call, input.dtype(), max(pixels, few_pixels),
                    !is_large_kernel || pixels.hint() >= pixels_for_large_kernel);
  const Tensor x = input.expand(with_size(input.shape(), 1, filter[1] * groups)).move_axis(1, input.rank() - 1);
  Tensor result =
      filter[1] == 1 && groups != 1 ? depthwise(call, x, weight, taps) : grouped(call, x, weight, taps, groups);
  if (call.has("bias")) result = result + call.widened("bias");
  return result.move_axis(result.rank() - 1, 1);
}

}  // namespace

void add_convolution_rules(Rules& rules) { rules.add({"convolution"}, convolution); }

}  // namespace axfuse
