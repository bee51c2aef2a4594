#include "kernel/lookahead.h"

#include "ir/support.h"

namespace axfuse {
namespace {

/// A smaller buffer is probably in a near cache already.
constexpr double distant_bytes = 2 << 20;
/// Each prefetch takes a register and a load slot.
constexpr int prefetch_limit = 4;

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

}  // namespace

void prefetch_across_nests(std::vector<TileNest>& nests, const std::vector<Buffer>& buffers) {
  const auto effort = [](const TileNest& tile) {
    return tile.nest.cost() * static_cast<double>(product(extents_of(tile.nest)).hint());
  };
  const auto busiest = std::ranges::max_element(nests, {}, effort);
  const Size iterations = product(extents_of(busiest->nest));
  if (nests.size() < 2 || busiest->nest.has(Role::scattered) || busiest->nest.is_product()) return;

  std::vector<BufferId> seen;
  std::vector<Instr> prefetches;
  for (auto tile = nests.begin(); tile != nests.end(); ++tile) {
    for (const Instr& instr : tile->nest.code) {
      if (!instr.touches_memory() || instr.cached || contains(seen, instr.buffer)) continue;
      seen.push_back(instr.buffer);
      const bool is_one_run = moving(instr.indices[0].terms, tile->nest) == iteration_number(tile->nest) &&
                              product(extents_of(tile->nest)) == iterations;
      if (tile == busiest || !is_one_run || instr.write == Write::stream || length(prefetches) == prefetch_limit ||
          estimate(buffers[instr.buffer].shape) * byte_size(instr.dtype) < distant_bytes) {
        continue;
      }
      const Index ahead{instr.indices[0].offset + (tile < busiest ? iterations : 0), iteration_number(busiest->nest)};
      prefetches.push_back(
          {.kind = Instr::Kind::prefetch, .dtype = instr.dtype, .indices = {ahead}, .buffer = instr.buffer});
    }
  }
  std::vector<Instr>& code = busiest->nest.code;
  code.insert(code.end(), prefetches.begin(), prefetches.end());
}

}  // namespace axfuse
