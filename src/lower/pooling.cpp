// Pooling, as reductions over sliding windows.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

/// The position of a maximum is found by comparing in turn, which takes code for each element of the window.
constexpr int64_t indexed_window_limit = 16;

/// How windows slide along one axis.
struct Slide {
  int axis;
  int64_t width, stride, padding, dilation;
  Size count;

  [[nodiscard]] Tensor padded(const Tensor& x, Literal fill) const {
    const Size after = max((count - 1) * stride + (width - 1) * dilation + 1 - padding - x.size(axis), 0);
    const auto border = [&](const Size& size) { return x.like(fill).expand(with_size(x.shape(), axis, size)); };
    return concat({border(padding), x, border(after)}, axis);
  }

  [[nodiscard]] Tensor reduce(const Tensor& x, Op op) const {
    Shape shape = with_size(x.shape(), axis, count);
    shape.emplace_back(width);
    return padded(x, identity(op, x.dtype()))
        .view(window_map(x.rank(), axis, stride, dilation), shape)
        .reduce(op, {x.rank()})
        .squeeze({x.rank()});
  }

  /// Where element `k` of each window lies in the unpadded input.
  [[nodiscard]] Tensor position(Site site, int rank, int64_t k) const {
    return iota(site, {k * dilation - padding, {stride}}, {count}).along(axis, rank);
  }
};

std::vector<Slide> slides_of(Call& call, int dimensions, const Shape& pooled) {
  call.ignore({"ceil_mode"});
  for (int k = 1; k <= dimensions; ++k)
    call.expect_at_most(1, pooled[pooled.size() - k], "the input is smaller than the window");
  const auto value = [&](std::string_view name, int k, int64_t otherwise) {
    const std::vector<int64_t> given = call.has(name) ? call.integers(name) : std::vector<int64_t>{};
    return given.empty() ? otherwise : given[std::min(k, length(given) - 1)];
  };
  return transformed(count_to(dimensions), [&](int k) {
    const int axis = length(pooled) - dimensions + k;
    const int64_t width = value("kernel_size", k, 1);
    return Slide{axis, width, value("stride", k, width), value("padding", k, 0), value("dilation", k, 1), pooled[axis]};
  });
}

/// The maxima and their positions in the flattened plane: the first of equal values, and the last NaN.
Outputs maxima_and_positions(Call& call, const Tensor& x, const std::vector<Slide>& slides) {
  int64_t window = 1;
  for (const Slide& slide : slides) window *= slide.width;
  only_if(window <= indexed_window_limit, "the window is too large to find positions in");
  const DType type = provably_le(product(x.shape()), INT32_MAX) ? DType::int32 : DType::int64;
  const auto flat_position = [&](auto coordinate_of) {
    Tensor flat = scalar(call.site(), 0, type);
    for (const Slide& slide : slides)
      flat = flat * scalar(call.site(), x.size(slide.axis), type) + coordinate_of(slide).to(type);
    return flat;
  };
  Tensor padded = x;
  for (const Slide& slide : slides) padded = slide.padded(padded, lowest(x.dtype()));
  Tensor best = x.like(lowest(x.dtype()));
  Tensor place = flat_position([&](const Slide& slide) {
    only_if(slide.dilation == 1 || slide.padding == 0, "dilated windows start in the padding");
    return maximum(slide.position(call.site(), x.rank(), 0), 0);
  });
  for (int64_t element = 0; element < window; ++element) {
    Tensor value = padded;
    int64_t inner = window;
    const Tensor position = flat_position([&](const Slide& slide) {
      const int64_t k = element / (inner /= slide.width) % slide.width;
      value = value.slice(slide.axis, k * slide.dilation, slide.count, slide.stride);
      return slide.position(call.site(), x.rank(), k);
    });
    const Tensor better = (value > best) | is_nan(value);
    best = where(better, value, best);
    place = where(better, position, place);
  }
  return {best, place};
}

Outputs max_pool(Call& call, int dimensions) {
  const std::vector<Slide> slides = slides_of(call, dimensions, call.result(call.wants(0) ? 0 : 1).shape);
  Tensor x = call.widened();
  if (call.wants(1)) return maxima_and_positions(call, x, slides);
  for (const Slide& slide : slides) x = slide.reduce(x, Op::max);
  return {x};
}

Tensor max_pool_backward(Call& call, int dimensions) {
  call.ignore({"self", "kernel_size", "stride", "padding", "dilation", "ceil_mode"});
  const auto planes = [&](Shape shape) {
    const Size plane = product(Shape(shape.end() - dimensions, shape.end()));
    shape.resize(shape.size() - dimensions + 1);
    shape.back() = plane;
    return shape;
  };
  const Tensor grad = call.input("grad_output");
  const Shape pooled = planes(grad.shape());
  const Selection maxima = along_one_axis(length(pooled) - 1, call.tensor("indices").reshape(pooled), false, pooled);
  return scatter(grad.like(0.0).expand(planes(call.shape())), maxima, grad.reshape(pooled), Op::add)
      .reshape(call.shape());
}

Tensor average_pool(Call& call, int dimensions) {
  only_if(is_float(call.dtype()), "integers are not averaged");
  const Tensor x = call.input();
  const bool count_padding = call.flag("count_include_pad");
  Tensor total = x;
  Tensor divisor = x.like(1.0);
  for (const Slide& slide : slides_of(call, dimensions, call.shape())) {
    total = slide.reduce(total, Op::add);
    const int64_t counted = count_padding ? slide.padding : 0;
    const Tensor end = minimum(slide.position(call.site(), x.rank(), slide.width),
                               scalar(call.site(), x.size(slide.axis) + counted, DType::int64));
    const bool all_whole = counted == slide.padding && provably_le((slide.count - 1) * slide.stride + slide.width,
                                                                   x.size(slide.axis) + 2 * counted);
    const Tensor clipped = end - maximum(slide.position(call.site(), x.rank(), 0), static_cast<double>(-counted));
    divisor = divisor * (all_whole ? x.like(slide.width) : clipped.to(x.dtype()));
  }
  return total / (call.has("divisor_override") ? call.parameter("divisor_override") : divisor);
}

Tensor adaptive_average_pool(Call& call) {
  call.ignore({"output_size"});
  const Tensor x = call.input();
  Shape blocks;
  std::vector<int> inside;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<Size> width = exact_div(x.size(axis), call.shape()[axis]);
    if (!width) throw Unsupported("the windows differ in size");
    blocks.insert(blocks.end(), {call.shape()[axis], *width});
    inside.push_back(2 * axis + 1);
  }
  return mean(x.reshape(blocks), inside);
}

}  // namespace

void add_pooling_rules(Rules& rules) {
  for (const int dimensions : {2, 3}) {
    const std::string name = fmt::format("pool{}d", dimensions);
    rules.add({"max_" + name + "_with_indices"}, [=](Call& c) { return max_pool(c, dimensions); });
    rules.add({"max_" + name + "_with_indices_backward"}, [=](Call& c) { return max_pool_backward(c, dimensions); });
    rules.add({"avg_" + name}, [=](Call& c) { return average_pool(c, dimensions); });
    rules.add({"_adaptive_avg_" + name}, adaptive_average_pool);
  }
}

}  // namespace axfuse
