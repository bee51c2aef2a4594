// Operators that build one tensor from pieces.

#include "ir/support.h"
#include "lower/formulas.h"
#include "lower/rules.h"
#include "lower/selection.h"

namespace axfuse {
namespace {

Tensor join(Call& call, bool along_new_axis) {
  const int axis = call.axis("dim", length(call.shape()));
  std::vector<Tensor> pieces;
  for (const std::optional<Tensor>& piece : call.optional_tensors("tensors")) {
    // Skipping empty pieces also covers the 1-D empty tensor that `cat` accepts beside any rank.
    if (!piece || piece->is_empty()) continue;
    pieces.push_back((along_new_axis ? piece->unsqueeze(axis) : *piece).to(call.dtype()));
  }
  return pieces.empty() ? constant(call.site(), 0.0, call.dtype(), call.shape()) : concat(pieces, axis);
}

/// Pads each listed axis. `border(x, axis, width, before)` makes one side; a negative width crops.
template <typename Border>
Tensor pad(Call& call, const Shape& widths, Border border) {
  Tensor x = call.tensor();
  for (int pair = 0; 2 * pair < length(widths); ++pair) {
    const int axis = x.rank() - 1 - pair;
    const Size& before = widths[2 * static_cast<size_t>(pair)];
    const Size& after = widths[2 * static_cast<size_t>(pair) + 1];
    const Size kept = x.size(axis) + min(before, 0) + min(after, 0);
    call.expect_at_most(0, kept, "more is cropped than there is");
    x = concat({border(x, axis, max(before, 0), true), x.slice(axis, -min(before, 0), kept),
                border(x, axis, max(after, 0), false)},
               axis);
  }
  return x;
}

Tensor constant_pad(Call& call) {
  const Tensor value = call.operand("value", call.dtype());
  return pad(call, call.sizes("pad"), [&](const Tensor& x, int axis, const Size& width, bool) {
    return value.expand(with_size(x.shape(), axis, width));
  });
}

Tensor reflection_pad(Call& call) {
  return pad(call, call.sizes("padding"), [&](const Tensor& x, int axis, const Size& width, bool before) {
    call.expect_at_most(width + 1, x.size(axis), "the padding is wider than the input");
    return x.slice(axis, before ? width : x.size(axis) - 2, width, -1);
  });
}

Tensor replication_pad(Call& call) {
  return pad(call, call.sizes("padding"), [&](const Tensor& x, int axis, const Size& width, bool before) {
    call.expect_at_most(1, x.size(axis), "there is no edge to repeat");
    return x.slice(axis, before ? 0 : x.size(axis) - 1, width, 0);
  });
}

/// Adds each border of a gradient to the elements that it was read from. `fold(border, axis)` gives those
/// terms, and their distance from the edge.
template <typename Fold>
Tensor unpad(Call& call, Fold fold) {
  call.ignore({"self"});
  const Shape widths = call.sizes("padding");
  Tensor grad = call.widened("grad_output");
  for (int pair = length(widths) / 2 - 1; pair >= 0; --pair) {
    const int axis = grad.rank() - 1 - pair;
    const Size size = call.shape()[axis];
    const Size& before = widths[2 * static_cast<size_t>(pair)];
    const Size& after = widths[2 * static_cast<size_t>(pair) + 1];
    only_if(provably_le(0, before) && provably_le(0, after), "it may crop");
    call.expect_equal(grad.shape(), with_size(grad.shape(), axis, before + size + after),
                      "the gradient does not have the padded shape");
    Tensor sum = grad.slice(axis, before, size);
    for (const bool is_before : {true, false}) {
      const Size& width = is_before ? before : after;
      if (width == 0) continue;
      const auto [terms, margin] = fold(grad.slice(axis, is_before ? 0 : before + size, width), axis);
      const Size count = terms.size(axis);
      call.expect_at_most(margin + count, size, "the padding is wider than the input");
      const Size start = is_before ? margin : size - margin - count;
      sum = concat({sum.slice(axis, 0, start), sum.slice(axis, start, count) + terms,
                    sum.slice(axis, start + count, size - start - count)},
                   axis);
    }
    grad = sum;
  }
  call.expect_equal(grad.shape(), call.shape(), "the gradient does not have the padded shape");
  return grad + 0;  // eager mode adds into zeros, so no -0 survives
}

Tensor reflection_pad_backward(Call& call) {
  return unpad(call, [](const Tensor& border, int axis) {
    return std::pair(border.slice(axis, border.size(axis) - 1, border.size(axis), -1), Size(1));
  });
}

Tensor replication_pad_backward(Call& call) {
  return unpad(call, [](const Tensor& border, int axis) { return std::pair(border.sum({axis}), Size(0)); });
}

Tensor roll(Call& call) {
  const bool flat = call.integers("dims").empty();
  Tensor x = flat ? call.tensor().reshape({product(call.shape())}) : at_least_1d(call.tensor());
  const std::vector<int> axes = call.axes("dims", x.rank());
  const Shape shifts = call.sizes("shifts");
  only_if(axes.size() == shifts.size(), "shifts and axes do not pair up");
  const Tensor given = x;
  // An index for each row or thread costs little, and unlike pieces needs no storing before the next view.
  const auto moves_rows = [&](int k) {
    constexpr double shortest_row = 32;
    const Shape shape = x.shape();
    const bool has_rows =
        !given.seems_innermost(axes[k]) && estimate(Shape(shape.begin() + axes[k] + 1, shape.end())) >= shortest_row;
    return !x.is_empty() && (is_for_gpu(x) || (is_for_cpu(x) && has_rows));
  };
  std::vector<int> order = count_to(length(axes));
  std::ranges::stable_partition(order, moves_rows);
  for (const int k : order) {
    const Size size = x.size(axes[k]);
    const Size wrapped = size == 0 ? 0 : shifts[k] - floor_div(shifts[k], size) * size;
    if (moves_rows(k)) {
      const Tensor back = positions(x.site(), x.shape(), axes[k]) - scalar(x.site(), wrapped, DType::int64);
      x = gather(x, along_one_axis(axes[k], back, true, x.shape()));
    } else {
      x = concat({x.slice(axes[k], size - wrapped, wrapped), x.slice(axes[k], 0, size - wrapped)}, axes[k]);
    }
  }
  return x.reshape(call.shape());
}

using RegionOf = Region (*)(Call&, const Shape&);

Tensor overlay(Call& call, const Tensor& base, const Tensor& patch, RegionOf region_of) {
  const auto [map, shape] = region_of(call, base.shape());
  // Tracing does not compare them.
  call.expect_equal(patch.shape(), shape, "the source does not have the shape of the part that it replaces");
  if (patch.is_empty()) return base;
  if (patch.shape() == base.shape() && map == identity_map(base.rank())) return patch;
  return base.derive(Overlay{map}, {base.id(), patch.to(base.dtype()).id()}, base.dtype(), base.shape());
}

Tensor zeros(Call& call) { return constant(call.site(), 0.0, call.dtype(), call.shape()); }

/// A view's `_scatter` writes a patch into a copy of the base, and its `_backward` writes the gradient into zeros.
void add_overlays(Rules& rules, const std::string& view, RegionOf region_of) {
  rules.add({view + "_scatter"}, [=](Call& c) { return overlay(c, c.tensor(), c.tensor("src"), region_of); });
  rules.add({view + "_backward"}, [=](Call& c) {
    c.ignore({"input_sizes"});
    return overlay(c, zeros(c), c.tensor("grad_output"), region_of);
  });
}

}  // namespace

void add_assembly_rules(Rules& rules) {
  rules.add({"cat"}, [](Call& c) { return join(c, false); });
  rules.add({"stack"}, [](Call& c) { return join(c, true); });
  rules.add({"constant_pad_nd"}, constant_pad);
  rules.add({"reflection_pad1d", "reflection_pad2d", "reflection_pad3d"}, reflection_pad);
  rules.add_real({"reflection_pad1d_backward", "reflection_pad2d_backward", "reflection_pad3d_backward"},
                 reflection_pad_backward);
  rules.add_real({"replication_pad1d_backward", "replication_pad2d_backward", "replication_pad3d_backward"},
                 replication_pad_backward);
  rules.add({"replication_pad1d", "replication_pad2d", "replication_pad3d"}, replication_pad);
  rules.add({"roll"}, roll);
  add_overlays(rules, "slice", slice_region);
  add_overlays(rules, "select", select_region);
  add_overlays(rules, "diagonal", diagonal_region);
  rules.add({"diag_embed"}, [](Call& c) { return overlay(c, zeros(c), c.tensor(), diagonal_region); });
}

}  // namespace axfuse
