#include "kernel/lookahead.h"

#include "ir/support.h"

namespace axfuse {
namespace {

/// A smaller buffer is probably in a near cache already.
constexpr double distant_bytes = 2 << 20;
/// Each prefetch takes a register and a load slot.
constexpr int prefetch_limit = 4;
constexpr int own_prefetch_limit = 12;
/// A loop that costs less runs far enough ahead by itself.
constexpr double long_formula = 24;
constexpr int64_t lead_bytes = 3072;
constexpr int64_t prefetched_tile_bytes = 64 * 1024;

/// A symbolic loop that typically runs once counts as none.
Shape extents_of(const Nest& nest) {
  return transformed(nest.axes, [](const Axis& axis) { return axis.extent.hint() == 1 ? 1 : axis.extent; });
}

std::vector<Index::Term> moving(const std::vector<Index::Term>& terms, const Nest& nest) {
  return filtered(terms, [&](const Index::Term& term) { return nest.extent_of(term.ref).hint() != 1; });
}

/// The terms of an index that counts a nest's iterations.
std::vector<Index::Term> iteration_number(const Nest& nest) {
  const Shape strides = contiguous_strides(extents_of(nest));
  return moving(transformed(count_to(length(strides)), [&](int k) { return Index::Term{k, strides[k]}; }), nest);
}

/// How many elements ahead a nest should prefetch an access of its own, or 0.
int64_t own_lead(const Nest& nest, const Instr& instr) {
  const Index& index = instr.indices[0];
  const int inner = length(nest.axes) - 1;
  const auto is_axis = [&](const Index::Term& term) { return term.ref <= inner; };
  if (inner < 0 || index.coefficient(inner) != 1 || !std::ranges::all_of(index.terms, is_axis)) return 0;
  const int64_t row = std::max<int64_t>(nest.axes[inner].extent.hint(), 1);
  const int64_t step = inner == 0 ? row : index.coefficient(inner - 1).hint();
  if (nest.has(Role::reduced) && nest.axes[inner].role != Role::reduced) {
    // It walks down columns, which the processor does not foresee.
    const int64_t tile = product(extents_of(nest)).hint();
    const bool in_one_run = moving(index.terms, nest) == iteration_number(nest);
    return in_one_run && tile * byte_size(instr.dtype) <= prefetched_tile_bytes ? tile : 0;
  }
  if (instr.is_store() || nest.cost() < long_formula) return 0;
  const int64_t lead = lead_bytes / byte_size(instr.dtype);
  return step == row || row > 4 * lead ? lead : (lead + row - 1) / row * step;
}

Instr prefetch_of(const Instr& access, Index ahead) {
  return {.kind = Instr::Kind::prefetch, .dtype = access.dtype, .indices = {std::move(ahead)}, .buffer = access.buffer};
}

}  // namespace

void prefetch_ahead(std::vector<TileNest>& nests, const std::vector<Buffer>& buffers) {
  const auto effort = [](const TileNest& tile) {
    return tile.nest.cost() * static_cast<double>(product(extents_of(tile.nest)).hint());
  };
  const auto busiest = std::ranges::max_element(nests, {}, effort);
  const Size iterations = product(extents_of(busiest->nest));
  if (busiest->nest.has(Role::scattered) || busiest->nest.is_product()) return;

  std::vector<BufferId> seen;
  std::vector<Instr> own;
  std::vector<Instr> others;
  for (auto tile = nests.begin(); tile != nests.end(); ++tile) {
    for (const Instr& instr : tile->nest.code) {
      if (!instr.touches_memory() || instr.cached || instr.write == Write::stream || contains(seen, instr.buffer) ||
          estimate(buffers[instr.buffer].shape) * byte_size(instr.dtype) < distant_bytes) {
        continue;
      }
      const Index& index = instr.indices[0];
      if (tile == busiest) {
        if (const int64_t lead = own_lead(tile->nest, instr)) own.push_back(prefetch_of(instr, index + Index{lead}));
        continue;
      }
      seen.push_back(instr.buffer);
      const bool is_one_run = moving(index.terms, tile->nest) == iteration_number(tile->nest) &&
                              product(extents_of(tile->nest)) == iterations;
      if (!is_one_run || length(others) == prefetch_limit) continue;
      others.push_back(
          prefetch_of(instr, {index.offset + (tile < busiest ? iterations : 0), iteration_number(busiest->nest)}));
    }
    if (tile != busiest) continue;
    for (const Instr& instr : tile->nest.code) seen.push_back(instr.buffer);
  }
  std::vector<Instr>& code = busiest->nest.code;
  if (length(own) <= own_prefetch_limit) code.insert(code.end(), own.begin(), own.end());
  code.insert(code.end(), others.begin(), others.end());
}

}  // namespace axfuse
