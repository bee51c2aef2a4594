#include "kernel/short_rows.h"

#include "fuse/nest_builder.h"
#include "ir/launch.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// Of the widest vectors. Narrower ones gain too, since few rows are a multiple of them.
constexpr int64_t lanes = bundled_row_limit;
/// Narrower rows are transposed in registers at little cost.
constexpr int64_t narrowest_bundled = 5;
constexpr int64_t fewest_bundled_rows = 64;

/// Whether `height` rows of the two innermost loops are one run of each result, and a short span of each source.
bool can_join(const Nest& nest, int64_t height) {
  const int inner = length(nest.axes) - 1;
  const int64_t width = nest.axes[inner].extent.constant();
  return height * width <= longest_unrolled_loop && std::ranges::all_of(nest.code, [&](const Instr& instr) {
           if (!instr.touches_memory()) return instr.kind != Instr::Kind::digit && instr.kind != Instr::Kind::bound;
           const Size down = instr.indices[0].coefficient(inner - 1);
           const Size across = instr.indices[0].coefficient(inner);
           if (across == 1 && down == width) return true;
           return !instr.is_store() && down.is_static() && across.is_static() &&
                  std::abs(down.constant()) * (height - 1) + std::abs(across.constant()) * (width - 1) <
                      shuffled_span_limit;
         });
}

Nest joined(const Nest& nest) {
  const int inner = length(nest.axes) - 1;
  const int outer = inner - 1;
  const Size width = nest.axes[inner].extent;
  const Size height = nest.axes[outer].extent;
  std::vector<Axis> axes(nest.axes.begin(), nest.axes.end() - 1);
  axes.back().extent = width * height;
  NestBuilder builder(std::move(axes));
  const Index row = builder.digit(Index::of(outer), width, height, false);
  const Index column = builder.digit(Index::of(outer), 1, width, true);
  std::vector<Index> positions = own_positions(outer);
  positions.insert(positions.end(), {row, column});
  builder.copy(nest, positions, [&](Instr& instr, Ref old) {
    for (int k = 0; k < length(instr.indices); ++k) {
      const Index& given = nest.code[old].indices[k];
      if (const Size step = given.coefficient(inner); given.coefficient(outer) == step * width)
        instr.indices[k] = instr.indices[k] + (Index::of(outer) + row * -width + column * -1) * step;
    }
    return std::optional<Ref>();
  });
  return std::move(builder).finish();
}

Nest some_rows(const Nest& nest, const Size& first, const Size& count) {
  const int outer = length(nest.axes) - 2;
  std::vector<Axis> axes = nest.axes;
  axes[outer].extent = count;
  std::vector<Index> positions = own_positions(length(axes));
  positions[outer].offset = first;
  NestBuilder builder(std::move(axes));
  builder.copy(nest, positions);
  return std::move(builder).finish();
}

}  // namespace

std::vector<Nest> fill_vectors(Nest nest, const std::function<std::optional<Size>(const Size&)>& bundles_in) {
  const auto is_parallel = [](const Axis& axis) { return axis.role == Role::parallel; };
  if (nest.axes.size() < 2 || !std::ranges::all_of(nest.axes, is_parallel)) return {std::move(nest)};
  const auto [id, height, role] = nest.axes.end()[-2];
  const Size width = nest.axes.back().extent;
  if (!width.is_static() || width.constant() >= lanes) return {std::move(nest)};
  if (height.is_static() && height.constant() < lanes && width.constant() < lanes / 2 &&
      can_join(nest, height.constant()))
    return {joined(nest)};
  const std::optional<Size> bundles = bundles_in(height);
  if (!bundles || width.constant() < narrowest_bundled || height.hint() < fewest_bundled_rows ||
      !can_join(nest, rows_in_bundle))
    return {std::move(nest)};
  const Size bundled = *bundles * rows_in_bundle;
  std::vector<Nest> nests = {joined(split_axis(some_rows(nest, 0, bundled), id, rows_in_bundle, -1))};
  if (bundled != height) nests.push_back(some_rows(nest, bundled, height - bundled));
  return nests;
}

}  // namespace axfuse
