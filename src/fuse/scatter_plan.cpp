#include "fuse/scatter_plan.h"

#include "fuse/digits.h"
#include "fuse/grain.h"
#include "fuse/layout.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// Copies of a destination must stay in cache, and cost little to clear and merge beside the scatter itself.
constexpr double copy_bytes_limit = 256 * 1024;
constexpr double sources_per_copied_element = 32;
/// A scatter of single elements has no vector work, and routing would cost more than the scatter itself.
constexpr double copy_bytes_limit_for_elements = 4 << 20;
constexpr double elements_per_copied_element = 2;

bool unindexed_axes_suffice(const Nest& nest, const std::vector<Buffer>& buffers) {
  std::vector<Axis> unindexed = filtered(nest.axes, [](const Axis& axis) { return axis.role == Role::parallel; });
  return grain_of(unindexed, streams_of(nest, buffers), nest.work()).is_acceptable();
}

}  // namespace

bool scatters_into_copies(const Nest& nest, const std::vector<Buffer>& buffers) {
  const Instr& store = nest.code.back();
  if (!nest.has(Role::scattered) || store.write != Write::combine || is_half(store.dtype)) return false;
  const double elements = estimate(buffers[store.buffer].shape);
  const bool by_element = !nest.has(Role::parallel);
  return elements * byte_size(store.dtype) <= (by_element ? copy_bytes_limit_for_elements : copy_bytes_limit) &&
         elements * (by_element ? elements_per_copied_element : sources_per_copied_element) <= nest.work() &&
         !unindexed_axes_suffice(nest, buffers);
}

std::optional<Routing> choose_routing(const Nest& nest, const std::vector<Buffer>& buffers) {
  if (!nest.has(Role::scattered) || unindexed_axes_suffice(nest, buffers) || scatters_into_copies(nest, buffers)) {
    return std::nullopt;
  }
  const std::vector<AxisSet> varies = dependences(nest);
  const Instr& store = nest.code.back();
  for (int dimension = 0; dimension < length(store.indices); ++dimension) {
    const std::vector<Index::Term>& terms = store.indices[dimension].terms;
    if (terms.size() != 1 || nest.code[terms[0].ref].kind != Instr::Kind::bound) continue;
    for (int k = 0; k < length(nest.axes); ++k) {
      // Routed positions are 32 bits wide.
      if (varies[terms[0].ref] != AxisSet().set(k) || nest.axes[k].extent.hint() > INT32_MAX) continue;
      return Routing{dimension, nest.axes[k].id};
    }
  }
  return std::nullopt;
}

Ref routed_bound(const Nest& nest) {
  if (!nest.routing) fail("the nest is not routed");
  return nest.code.back().indices[nest.routing->dimension].terms.at(0).ref;
}

const Instr* routed_load(const Nest& nest, const std::vector<Buffer>& buffers) {
  const Instr* source = &nest.code[nest.code[routed_bound(nest)].operands[0]];
  if (source->kind == Instr::Kind::apply && source->op == Op::cast) source = &nest.code[source->operands[0]];
  if (source->kind != Instr::Kind::load || (source->dtype != DType::int64 && source->dtype != DType::int32))
    return nullptr;
  const Index flat = flat_index(nest, source->indices, buffers[source->buffer].strides);
  return flat.terms.size() == 1 && flat.terms[0].ref < length(nest.axes) ? source : nullptr;
}

}  // namespace axfuse
