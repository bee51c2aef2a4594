// Pooling, as reductions over sliding windows.

#include <ranges>

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

/// Up to this, the position of a maximum is found by comparing in turn, which takes code for each element.
constexpr int64_t indexed_window_limit = 16;
/// Up to this many rows of at least this length are combined in straight-line code.
constexpr int64_t picked_rows_limit = 4;
constexpr int64_t shortest_picked_row = 48;

/// Windows of any lengths along one axis. Both tensors have a row for each window.
struct Windows {
  int axis;
  Tensor positions, inside;

  [[nodiscard]] Tensor broadcast(const Tensor& table, int rank) const {
    Shape shape(rank + 1, 1);
    shape[axis] = table.size(0);
    shape[axis + 1] = table.size(1);
    return table.reshape(shape);
  }

  /// `x` with the windows in place of the axis, and their elements on a new axis after it.
  [[nodiscard]] Tensor of(const Tensor& x, Literal outside) const {
    Shape shape = with_size(x.shape(), axis, product(positions.shape()));
    const Tensor picked = gather(x, along_one_axis(axis, positions.along(axis, x.rank()), false, shape));
    shape[axis] = positions.size(1);
    shape.insert(shape.begin() + axis, positions.size(0));
    return where(broadcast(inside, x.rank()), picked.reshape(shape), x.like(outside));
  }
};

Windows adaptive_windows(Call& call, int axis, const Size& count) {
  const Size size = call.tensor().size(axis);
  only_if(provably_le(1, size) && provably_le(1, count), "an axis may be empty");
  const auto number = [&](const Size& value) { return scalar(call.site(), value, DType::int64); };
  const Tensor start = iota(call.site(), {0, {size, 0}}, {count, 1}) / number(count);
  const Tensor end = iota(call.site(), {size + count - 1, {size, 0}}, {count, 1}) / number(count);
  const Tensor position =
      start + positions(call.site(), {1, exact_div(size, count).value_or(ceil_div(size, count) + 1)}, 1);
  return {axis, position, position < end};
}

/// The maxima and their positions in the flattened plane: the first of equal values, and the last NaN.
Outputs maxima_in(Tensor x, const std::vector<Windows>& axes) {
  Shape steps = contiguous_strides(x.shape());
  std::fill_n(steps.begin(), axes.front().axis, 0);
  const DType type = provably_le(product(x.shape()), INT32_MAX) ? DType::int32 : DType::int64;
  const Tensor position = iota(x.site(), {0, steps}, x.shape()).to(type);
  // The lowest rank wins.
  Tensor rank = where(is_nan(x), ~position, position);
  for (const Windows& windows : axes) {
    const int inner = windows.axis + 1;
    const Tensor values = windows.of(x, lowest(x.dtype()));
    const Tensor best = values.reduce(Op::max, {inner});
    rank = where(eq(values, best) | is_nan(values), windows.of(rank, highest(type)), rank.like(highest(type)))
               .reduce(Op::min, {inner})
               .squeeze({inner});
    x = best.squeeze({inner});
  }
  return {x, where(rank < 0, ~rank, rank)};
}

/// How windows slide along one axis.
struct Slide {
  int axis;
  int64_t width, stride, padding, dilation;
  Size count;
  bool rounds_up;  ///< the last window may reach beyond the padding

  [[nodiscard]] Tensor padded(const Tensor& x, Literal fill) const {
    const Size after = max((count - 1) * stride + (width - 1) * dilation + 1 - padding - x.size(axis), 0);
    return with_borders(x, axis, padding, after.is_static() || rounds_up ? after : padding, fill);
  }

  [[nodiscard]] Tensor reduce(const Tensor& x, Op op) const {
    Shape shape = with_size(x.shape(), axis, count);
    shape.emplace_back(width);
    return padded(x, identity(op, x.dtype()))
        .view(window_map(x.rank(), axis, stride, dilation), shape)
        .reduce(op, {x.rank()})
        .squeeze({x.rank()});
  }

  /// For each of `size` positions, the sum of `values` over the windows that hold it. The windows are not dilated.
  [[nodiscard]] Tensor spread(const Tensor& values, const Size& size) const {
    const int rank = values.rank();
    const int64_t overlapping = (width + stride - 1) / stride;
    const Size strides = max(ceil_div(size + padding, stride), count);
    Shape shape = with_size(values.shape(), axis, strides);
    shape.emplace_back(overlapping);
    // Position `q * stride + phase` lies in the windows up to number q that are long enough.
    Tensor terms = with_borders(values, axis, overlapping - 1, strides - count, 0.0)
                       .view(window_map(rank, axis, 1), shape)
                       .unsqueeze(axis + 1);
    terms = terms.expand(with_size(terms.shape(), axis + 1, stride));
    if (width % stride != 0) {
      const Shape steps = with_size(with_size(Shape(rank + 2, 0), axis + 1, 1), rank + 1, -stride);
      terms = where(iota(values.site(), {(overlapping - 1) * stride, steps}, terms.shape()).to(DType::int32) <
                        static_cast<double>(width),
                    terms, 0);
    }
    return terms.sum({rank + 1}).reshape(with_size(values.shape(), axis, strides * stride)).slice(axis, padding, size);
  }
  [[nodiscard]] Windows windows(const Tensor& x) const {
    const Tensor position = iota(x.site(), {-padding, {stride, dilation}}, {count, width});
    return {axis, position, (position >= 0) & (position < scalar(x.site(), x.size(axis), DType::int64))};
  }

  /// Where element `k` of each window lies in the unpadded input.
  [[nodiscard]] Tensor position(Site site, int rank, int64_t k) const {
    return iota(site, {k * dilation - padding, {stride}}, {count}).along(axis, rank);
  }
};

std::vector<Slide> slides_of(Call& call, int dimensions, const Shape& pooled) {
  const bool rounds_up = call.flag("ceil_mode");
  for (int k = 1; k <= dimensions; ++k)
    call.expect_at_most(1, pooled[pooled.size() - k], "the input is smaller than the window");
  const auto value = [&](std::string_view name, int k, int64_t otherwise) {
    const std::vector<int64_t> given = call.has(name) ? call.integers(name) : std::vector<int64_t>{};
    return given.empty() ? otherwise : given[std::min(k, length(given) - 1)];
  };
  return transformed(count_to(dimensions), [&](int k) {
    const int axis = length(pooled) - dimensions + k;
    const int64_t width = value("kernel_size", k, 1);
    return Slide{axis,         width,    value("stride", k, width), value("padding", k, 0), value("dilation", k, 1),
                 pooled[axis], rounds_up};
  });
}

Outputs maxima_and_positions(Call& call, const Tensor& x, const std::vector<Slide>& slides) {
  int64_t window = 1;
  bool starts_outside = false;
  for (const Slide& slide : slides) {
    window *= slide.width;
    starts_outside |= slide.dilation > 1 && slide.padding > 0;
    only_if(slide.padding == 0 || provably_le(slide.dilation, x.size(slide.axis)), "a window may hold only padding");
  }
  if (window > indexed_window_limit || starts_outside)
    return maxima_in(x, transformed(slides, [&](const Slide& slide) { return slide.windows(x); }));
  const DType type = provably_le(product(x.shape()), INT32_MAX) ? DType::int32 : DType::int64;
  const auto flat_position = [&](auto coordinate_of) {
    Tensor flat = scalar(call.site(), 0, type);
    for (const Slide& slide : slides)
      flat = flat * scalar(call.site(), x.size(slide.axis), type) + coordinate_of(slide).to(type);
    return flat;
  };
  Tensor padded = x;
  for (const Slide& slide : slides) padded = slide.padded(padded, lowest(x.dtype()));
  // Each element of the window, and how far it lies from the first.
  std::vector<std::pair<Tensor, Tensor>> elements;
  for (int64_t element = 0; element < window; ++element) {
    Tensor value = padded;
    int64_t inner = window;
    const Tensor distance = flat_position([&](const Slide& slide) {
      const int64_t k = element / (inner /= slide.width) % slide.width;
      value = value.slice(slide.axis, k * slide.dilation, slide.count, slide.stride);
      return scalar(call.site(), k * slide.dilation, type);
    });
    elements.emplace_back(value, distance);
  }
  Tensor best = elements[0].first;
  for (int k = 1; k < window; ++k) best = maximum(best, elements[k].first);
  // The last NaN wins, or else the first of equal values.
  Tensor found = elements.back().second;
  for (const auto& [value, distance] : elements | std::views::reverse | std::views::drop(1))
    found = where(eq(value, best), distance, found);
  if (is_float(x.dtype())) {
    for (const auto& [value, distance] : elements) found = where(is_nan(value), distance, found);
  }
  const auto corner = [&](const Slide& slide) { return slide.position(call.site(), x.rank(), 0); };
  const Tensor place = flat_position(corner) + found;
  if (std::ranges::all_of(slides, [](const Slide& slide) { return slide.padding == 0; })) return {best, place};
  // Padding ties with the lowest value, and must not win.
  const Tensor first = flat_position([&](const Slide& slide) { return maximum(corner(slide), 0); });
  return {best, where(eq(best, x.like(lowest(x.dtype()))), first, place)};
}

/// Reduces one axis at a time.
Tensor pool(Tensor x, std::vector<Slide> slides, Op op) {
  const bool has_channels_last = is_for_cpu(x) && x.rank() == length(slides) + 2 && x.seems_innermost(1);
  const int64_t row = x.shape().back().hint() * (has_channels_last ? x.size(1).hint() : 1);
  const bool has_long_rows =
      is_for_cpu(x) && row >= shortest_picked_row && (has_channels_last || x.seems_innermost(x.rank() - 1));
  // Whole rows are picked by their index, which spares a padded copy of the image.
  while (has_long_rows && slides.size() > 1 && slides[0].padding > 0 && slides[0].width <= picked_rows_limit) {
    const int inner = slides[0].axis + 1;
    x = slides[0].windows(x).of(x, identity(op, x.dtype())).reduce(op, {inner}).squeeze({inner});
    slides.erase(slides.begin());
  }
  // With channels last, sliding along the rows first reads the image in order.
  if (has_channels_last) std::ranges::reverse(slides);
  for (const Slide& slide : slides) x = slide.reduce(x, op);
  return x;
}

Outputs max_pool(Call& call, int dimensions) {
  const std::vector<Slide> slides = slides_of(call, dimensions, call.result(call.wants(0) ? 0 : 1).shape);
  const Tensor x = call.widened();
  if (call.wants(1)) return maxima_and_positions(call, x, slides);
  return {pool(x, slides, Op::max)};
}

/// Sends each element of `values` to the position in its plane of the result that `indices` names.
Tensor unpool(Call& call, int dimensions, const Tensor& values, std::optional<Op> combiner) {
  call.ignore({"self", "kernel_size", "stride", "padding", "dilation", "ceil_mode", "output_size"});
  const auto planes = [&](Shape shape) {
    const Size plane = product(Shape(shape.end() - dimensions, shape.end()));
    shape.resize(shape.size() - dimensions + 1);
    shape.back() = plane;
    return shape;
  };
  only_if(call.tensor("indices").shape() == values.shape(), "the indices have another shape");
  const Shape pooled = planes(values.shape());
  const Shape whole = planes(call.shape());
  const Tensor indices = call.tensor("indices").reshape(pooled);
  const int axis = length(pooled) - 1;
  // A gradient's indices are the forward's own.
  const Selection places =
      combiner ? along_one_axis(axis, indices, false, pooled) : select_elements(call, whole, axis, indices);
  return scatter(values.like(0.0).expand(whole), places, values.reshape(pooled), combiner).reshape(call.shape());
}

Tensor divisor_of(Call& call, const std::vector<Slide>& slides) {
  only_if(is_float(call.dtype()), "integers are not averaged");
  const Tensor x = call.input();
  const bool count_padding = call.flag("count_include_pad");
  if (call.has("divisor_override")) return call.parameter("divisor_override");
  Tensor divisor = x.like(1.0);
  for (const Slide& slide : slides) {
    const int64_t counted = count_padding ? slide.padding : 0;
    const Tensor end = minimum(slide.position(call.site(), x.rank(), slide.width),
                               scalar(call.site(), x.size(slide.axis) + counted, DType::int64));
    const bool all_whole = counted == slide.padding && provably_le((slide.count - 1) * slide.stride + slide.width,
                                                                   x.size(slide.axis) + 2 * counted);
    const Tensor clipped = end - maximum(slide.position(call.site(), x.rank(), 0), static_cast<double>(-counted));
    divisor = divisor * (all_whole ? x.like(slide.width) : clipped.to(x.dtype()));
  }
  return divisor;
}

Tensor average_pool(Call& call, int dimensions) {
  const std::vector<Slide> slides = slides_of(call, dimensions, call.shape());
  const Tensor divisor = divisor_of(call, slides);
  return pool(call.input(), slides, Op::add) / divisor;
}

Tensor average_pool_backward(Call& call, int dimensions) {
  Tensor grad = call.input("grad_output");
  const std::vector<Slide> slides = slides_of(call, dimensions, grad.shape());
  grad = grad / divisor_of(call, slides);
  for (const Slide& slide : slides) grad = slide.spread(grad, call.shape()[slide.axis]);
  return grad;
}

std::vector<Windows> adaptive_axes(Call& call, int dimensions) {
  call.ignore({"output_size"});
  const Shape pooled = call.result(call.wants(0) ? 0 : 1).shape;
  return transformed(count_to(dimensions), [&](int k) {
    const int axis = length(pooled) - dimensions + k;
    return adaptive_windows(call, axis, pooled[axis]);
  });
}

Tensor adaptive_average_pool(Call& call, int dimensions) {
  Tensor x = call.input();
  for (const Windows& windows : adaptive_axes(call, dimensions)) {
    const int axis = windows.axis;
    if (const std::optional<Size> width = exact_div(x.size(axis), call.shape()[axis])) {
      Shape blocks = with_size(x.shape(), axis, *width);
      blocks.insert(blocks.begin() + axis, call.shape()[axis]);
      x = mean(x.reshape(blocks), {axis + 1});
    } else {
      x = windows.of(x, 0.0).sum({axis + 1}) / windows.broadcast(windows.inside.to(x.dtype()).sum({1}), x.rank());
    }
    x = x.squeeze({axis + 1});
  }
  return x;
}

}  // namespace

void add_pooling_rules(Rules& rules) {
  for (const int dimensions : {2, 3}) {
    const std::string name = fmt::format("pool{}d", dimensions);
    rules.add({"max_" + name + "_with_indices"}, [=](Call& c) { return max_pool(c, dimensions); });
    rules.add({"max_" + name + "_with_indices_backward", "adaptive_max_" + name + "_backward"}, [=](Call& c) {
      // Eager mode's CPU kernels round after each addition.
      return unpool(c, dimensions, c.on_gpu() ? c.input("grad_output") : c.tensor("grad_output"), Op::add);
    });
    rules.add_real({"max_un" + name}, [=](Call& c) { return unpool(c, dimensions, c.tensor(), std::nullopt); });
    rules.add_real({"_adaptive_avg_" + name}, [=](Call& c) { return adaptive_average_pool(c, dimensions); });
    rules.add({"adaptive_max_" + name}, [=](Call& c) {
      only_if(is_float(c.tensor().dtype()), "integers are not pooled adaptively");
      return maxima_in(c.widened(), adaptive_axes(c, dimensions));
    });
    rules.add({"avg_" + name}, [=](Call& c) { return average_pool(c, dimensions); });
    rules.add({"avg_" + name + "_backward"}, [=](Call& c) { return average_pool_backward(c, dimensions); });
  }
}

}  // namespace axfuse
