// Operators that only change how a tensor is indexed, and their copying twins.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

template <typename Function>
void add_view(Rules& rules, const std::string& name, Function rule) {
  rules.add({name, name + "_copy"}, rule);
}

Tensor reshape(Call& call) {
  call.ignore({"dim", "stride"});
  const Tensor x = call.tensor();
  if (x.dtype() == call.dtype()) return x.reshape(call.shape());
  only_if(byte_size(x.dtype()) == byte_size(call.dtype()), "the element width changes");
  only_if(x.dtype() != DType::boolean && call.dtype() != DType::boolean, "bool has no bit pattern of its own");
  return bitcast(x, call.dtype());
}

Tensor swap_axes(const Tensor& x, int first, int second) {
  if (x.rank() < 2) return x;
  std::vector<int> axes = count_to(x.rank());
  std::swap(axes[first], axes[second]);
  return x.permute(axes);
}

Outputs split(Call& call) {
  const Tensor x = call.tensor();
  const int axis = call.axis("dim", x.rank());
  const int count = length(call.results());
  const Shape sizes = call.has("split_sizes") ? call.sizes("split_sizes") : Shape(count, call.size("split_size"));
  Outputs pieces(count);
  Size start;
  for (int k = 0; k < count; ++k) {
    if (call.wants(k)) pieces[k] = x.slice(axis, start, call.result(k).shape[axis]);
    start += sizes.at(k);
  }
  return pieces;
}

Outputs unbind(Call& call) {
  const Tensor x = call.tensor();
  const int axis = call.axis("dim", x.rank());
  return transformed(count_to(length(call.results())), [&](int k) { return std::optional(x.slice(axis, k, 1)); });
}

Tensor flip(Call& call) {
  Tensor x = call.tensor();
  if (call.integers("dims").empty()) return x;
  for (const int axis : call.axes("dims", x.rank())) x = x.slice(axis, x.size(axis) - 1, x.size(axis), -1);
  return x;
}

Tensor unfold(Call& call) {
  const Tensor x = at_least_1d(call.tensor());
  const int axis = call.axis("dimension", x.rank());
  const Size step = call.size("step");
  if (call.tensor().rank() == 0) return x.slice(0, 0, call.shape()[0]);
  return x.view(window_map(x.rank(), axis, step), call.shape());
}

/// `self` is the whole storage, as a tensor with strides `base_stride`.
Tensor as_strided(Call& call) {
  const Tensor base = call.tensor();
  const Shape strides = call.sizes("base_stride");
  std::vector<int> order = count_to(base.rank());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return strides[axis].hint(); });
  const Tensor ordered = base.permute(order);
  const Shape dense = contiguous_strides(ordered.shape());
  for (int k = 0; k < base.rank(); ++k)
    only_if(ordered.size(k) == 1 || strides[order[k]] == dense[k], "the storage has gaps");
  const Affine element{call.size("storage_offset"), call.sizes("stride")};
  Size last = element.offset;
  for (int k = 0; k < length(element.steps); ++k) last += element.steps[k] * (call.shape()[k] - 1);
  only_if(provably_le(0, element.offset) && provably_le(last + 1, product(base.shape())),
          "it may reach past the tensor");
  return ordered.along(0, 1).view({element}, call.shape());
}

Tensor repeat(Call& call) {
  const Tensor x = call.tensor();
  const Shape repeats = call.sizes("repeats");
  const int added = length(repeats) - x.rank();
  Shape spaced;
  Shape tiled;
  for (int axis = 0; axis < length(repeats); ++axis) {
    const Size size = axis < added ? 1 : x.size(axis - added);
    spaced.insert(spaced.end(), {1, size});
    tiled.insert(tiled.end(), {repeats[axis], size});
  }
  return x.reshape(spaced).expand(tiled).reshape(call.shape());
}

/// Moves `factor` x `factor` blocks of pixels out of the channel axis, or into it.
Tensor shuffle_pixels(Call& call, const Size& factor, bool out_of_channels) {
  const Tensor x = call.tensor();
  const Shape coarse = out_of_channels ? x.shape() : call.shape();
  const Shape fine = out_of_channels ? call.shape() : x.shape();
  const Size planes = product(Shape(fine.begin(), fine.end() - 2));
  const Size& height = coarse[coarse.size() - 2];
  const Size& width = coarse.back();
  const Tensor moved = out_of_channels ? x.reshape({planes, factor, factor, height, width}).permute({0, 3, 1, 4, 2})
                                       : x.reshape({planes, height, factor, width, factor}).permute({0, 2, 4, 1, 3});
  return moved.reshape(call.shape());
}

Tensor channel_shuffle(Call& call) {
  const Tensor x = call.tensor();
  const Size groups = call.size("groups");
  Shape grouped = with_size(x.shape(), 1, floor_div(x.size(1), groups));
  grouped.insert(grouped.begin() + 1, groups);
  return x.reshape(grouped).move_axis(1, 2).reshape(x.shape());
}

}  // namespace

void add_view_rules(Rules& rules) {
  for (const char* name : {"view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "alias", "detach"}) {
    add_view(rules, name, reshape);
  }
  add_view(rules, "expand", [](Call& c) {
    c.ignore({"implicit"});
    return c.tensor().expand(c.shape());
  });
  add_view(rules, "permute", [](Call& c) { return c.tensor().permute(c.axes("dims", c.tensor().rank())); });
  add_view(rules, "t", [](Call& c) { return swap_axes(c.tensor(), 0, 1); });
  add_view(rules, "transpose", [](Call& c) {
    const Tensor x = c.tensor();
    return swap_axes(x, c.axis("dim0", x.rank()), c.axis("dim1", x.rank()));
  });
  add_view(rules, "slice", [](Call& c) { return c.tensor().view(slice_region(c, c.tensor().shape()).map, c.shape()); });
  add_view(rules, "select",
           [](Call& c) { return c.tensor().view(select_region(c, c.tensor().shape()).map, c.shape()); });
  add_view(rules, "diagonal",
           [](Call& c) { return c.tensor().view(diagonal_region(c, c.tensor().shape()).map, c.shape()); });
  add_view(rules, "unfold", unfold);
  add_view(rules, "unbind", unbind);
  for (const char* name : {"split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes"}) {
    add_view(rules, name, split);
  }
  rules.add({"as_strided"}, as_strided);
  rules.add({"narrow_copy"}, [](Call& c) {
    const Tensor x = c.tensor();
    const int axis = c.axis("dim", x.rank());
    return x.slice(axis, from_front(c.size("start"), x.size(axis)), c.size("length"));
  });
  rules.add({"flip"}, flip);
  rules.add({"repeat"}, repeat);
  rules.add({"pixel_shuffle"}, [](Call& c) { return shuffle_pixels(c, c.size("upscale_factor"), true); });
  rules.add({"pixel_unshuffle"}, [](Call& c) { return shuffle_pixels(c, c.size("downscale_factor"), false); });
  rules.add({"channel_shuffle"}, channel_shuffle);
}

}  // namespace axfuse
