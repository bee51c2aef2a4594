// Reads an image at positions that are data.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

// PyTorch's numbers for the modes.
constexpr int64_t bilinear = 0;
constexpr int64_t pads_with_zeros = 0;
constexpr int64_t pads_with_border = 1;

/// With this many channels last in memory, each position serves whole vectors.
constexpr int64_t channels_for_vectors = 8;
/// Moving the channels there pays unless the image has this many pixels for each that is sampled.
constexpr double sparse_sampling = 4;

/// One of the two pixels beside a position, along one axis.
struct Neighbour {
  Tensor index, weight, is_inside;
};

std::vector<Neighbour> neighbours(Call& call, const Tensor& coordinate, const Size& size) {
  const Tensor last = scalar(call.site(), size - 1, coordinate.dtype());
  Tensor position = call.flag("align_corners") ? (coordinate + 1) * (last / 2)
                                               : multiply_add(coordinate + 1, (last + 1) / 2, last.like(-0.5));
  // A NaN becomes 0.
  const auto clipped = [&](const Tensor& x) { return map(Op::below, {last, map(Op::above, {0, x})}); };
  if (call.integer("padding_mode") == pads_with_border) position = clipped(position);
  const auto at = [&](const Tensor& pixel, const Tensor& weight) {
    return Neighbour{clipped(pixel).to(DType::int32).to(DType::int64), weight, (pixel >= 0) & (pixel <= last)};
  };
  const Tensor before = map(Op::floor, {position});
  return {at(before, 1 - (position - before)), at(before + 1, position - before)};
}

Tensor grid_sample(Call& call) {
  const Tensor grid = call.tensor("grid");
  Tensor image = call.tensor("input");
  only_if(is_for_cpu(image) && !is_half(image.dtype()) && image.dtype() == grid.dtype(), "only the CPU's wide floats");
  const int64_t padding = call.integer("padding_mode");
  only_if(call.integer("interpolation_mode") == bilinear && (padding == pads_with_zeros || padding == pads_with_border),
          "the sampling is not bilinear, or reflects");
  const Shape shape = image.shape();
  const Size pixels = shape[2] * shape[3];
  only_if(provably_le(1, pixels), "the image may be empty");
  image = image.permute({0, 2, 3, 1});
  const bool by_channels =
      shape[1].hint() >= channels_for_vectors &&
      (image.is_contiguous_along(3) || estimate(pixels) <= sparse_sampling * estimate(grid.size(1) * grid.size(2)));
  if (by_channels && !image.is_contiguous_along(3)) image = row_major(image);

  using enum Coordinate::Kind;
  std::optional<Tensor> total;
  for (const Neighbour& row : neighbours(call, grid.slice(3, 1, 1), shape[2])) {
    for (const Neighbour& column : neighbours(call, grid.slice(3, 0, 1), shape[3])) {
      const Selection corner{{{axis, 0}, {index, 0}, {index, 1}, {axis, 3}},
                             {row.index, column.index},
                             with_size(grid.shape(), 3, shape[1])};
      const Tensor value = where(row.is_inside & column.is_inside, gather(image, corner), 0);
      total = total ? multiply_add(value, row.weight * column.weight, *total) : value * (row.weight * column.weight);
    }
  }
  return (by_channels ? row_major(total.value()) : total.value()).permute({0, 3, 1, 2});
}

}  // namespace

void add_sampling_rules(Rules& rules) { rules.add_real({"grid_sampler_2d"}, grid_sample); }

}  // namespace axfuse
