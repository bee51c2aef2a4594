#include "kernel/lookahead.h"

#include <bit>

#include "fuse/digits.h"
#include "fuse/streaming.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// A buffer below this share of the last cache is probably in a nearer one already.
constexpr double distant_share = 1.0 / 16;
/// Each prefetch takes a register and a load slot.
constexpr int prefetch_limit = 4;
constexpr int own_prefetch_limit = 12;
/// A loop that costs less runs far enough ahead by itself.
constexpr double long_formula = 24;
constexpr uint64_t short_row = 32;
constexpr uint64_t modest_row = 256;
constexpr int64_t lead_bytes = 3072;
constexpr int64_t prefetched_tile_bytes = 64 * 1024;
constexpr int many_nests = 8;
constexpr int64_t piece_bytes = 256;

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

/// Whether the processor's own prefetcher fails a nest. It follows neither the masked and shuffled loads of short rows,
/// nor rows that are read backwards. It is slow to resume on longer rows where reading `pauses`.
bool is_hard_to_follow(const Nest& nest, bool pauses) {
  const int inner = length(nest.axes) - 1;
  if (inner < 1) return false;
  const auto row = static_cast<uint64_t>(nest.axes[inner].extent.hint());
  if (pauses ? row <= modest_row : row < short_row && !std::has_single_bit(row)) return true;
  return std::ranges::any_of(nest.code, [&](const Instr& instr) {
    return instr.touches_memory() && instr.indices[0].coefficient(inner) == -1;
  });
}

/// A position that wraps around may do so in most iterations, so it stays as it is.
Index usual_index(const Nest& nest, const Index& index) {
  const auto wraps = [&](const Index::Term& term) { return nest.code[term.ref].wraps; };
  return std::ranges::any_of(index.terms, wraps) ? index : away_from_borders(nest, index);
}

/// Reading stops while such a nest runs.
bool only_streams_out(const TileNest& tile) {
  const auto reads_memory = [](const Instr& instr) { return instr.kind == Instr::Kind::load && !instr.cached; };
  return tile.nest.streams != 0 && std::ranges::none_of(tile.nest.code, reads_memory);
}

/// How many elements ahead a nest should prefetch an access of its own, or 0. `waits` if its loads come too late.
Size own_lead(const Nest& nest, const Instr& instr, const Index& index, bool waits, const NextTile& next_tile) {
  const int inner = length(nest.axes) - 1;
  const auto is_axis = [&](const Index::Term& term) { return term.ref <= inner; };
  if (inner < 0 || index.coefficient(inner) != 1 || !std::ranges::all_of(index.terms, is_axis)) return 0;
  const int64_t row = std::max<int64_t>(nest.axes[inner].extent.hint(), 1);
  const int64_t step = inner == 0 ? row : index.coefficient(inner - 1).hint();
  if (nest.has(Role::reduced) && nest.axes[inner].role != Role::reduced) {
    // It walks down columns, which the processor does not foresee.
    const int64_t tile = product(extents_of(nest)).hint();
    return !instr.is_store() && tile * byte_size(instr.dtype) <= prefetched_tile_bytes ? next_tile(index.offset) : 0;
  }
  if (instr.is_store() || !waits || step == 0) return 0;
  const int64_t lead = lead_bytes / byte_size(instr.dtype);
  return step == row || row > 4 * lead ? lead : (lead + row - 1) / row * step;
}

/// Whether a load reads one run of memory, small enough to wait in the cache, but across its rows.
bool transposes_a_run(const Nest& nest, const Instr& instr) {
  std::vector<Index::Term> terms = moving(instr.indices[0].terms, nest);
  if (instr.is_store() || terms == iteration_number(nest)) return false;
  std::ranges::sort(terms, {}, [](const Index::Term& term) { return term.coefficient.hint(); });
  int64_t run = 1;
  for (const auto& [ref, step] : terms) {
    if (ref >= length(nest.axes) || step.hint() != run) return false;
    run *= nest.axes[ref].extent.hint();
  }
  return run == product(extents_of(nest)).hint() && run * byte_size(instr.dtype) <= prefetched_tile_bytes;
}

Instr prefetch_of(const Instr& access, Index ahead) {
  return {.kind = Instr::Kind::prefetch, .dtype = access.dtype, .indices = {std::move(ahead)}, .buffer = access.buffer};
}

bool bypasses_cache(const Nest& nest, const Instr& instr) {
  return instr.write == Write::stream &&
         (rows_start_lines(nest, instr) || store_to_align(nest, length(nest.axes) - 1) >= 0);
}

bool is_distant(const Nest& nest, const Instr& instr, const Loops& loops) {
  return instr.touches_memory() && !instr.cached && !bypasses_cache(nest, instr) &&
         estimate(loops.buffers[instr.buffer].shape) * byte_size(instr.dtype) >=
             distant_share * static_cast<double>(loops.costs.streaming_traffic);
}

/// Nests that each map a short piece of long rows, as in a table of features, leave the processor no stream to follow.
/// Each requests its piece of the next tile's input, and the result's lines that a later nest will write.
void prefetch_pieces_of_rows(Nest& nest, const Loops& loops) {
  if (nest.axes.size() != 2 || nest.axes[0].role != Role::parallel || nest.axes[1].role != Role::parallel) return;
  const int64_t width = nest.axes[1].extent.hint();
  const auto is_piece = [&](const Instr& instr) {
    return is_distant(nest, instr, loops) && instr.indices[0].terms.size() == 2 &&
           instr.indices[0].coefficient(1) == 1 && width * byte_size(instr.dtype) <= piece_bytes &&
           instr.indices[0].coefficient(0).hint() >= 4 * width;
  };
  for (const Instr& piece : filtered(nest.code, is_piece)) {
    const Index& index = piece.indices[0];
    const Size lead = piece.is_store() ? Size(2 * cache_line / byte_size(piece.dtype))
                                       : index.coefficient(0) * nest.axes[0].extent.hint();
    nest.code.push_back(prefetch_of(piece, index + Index{lead}));
  }
}

}  // namespace

void prefetch_ahead(std::vector<TileNest>& nests, const Loops& loops, const NextTile& next_tile) {
  const bool has_many = length(nests) >= many_nests;
  if (has_many) {
    for (TileNest& tile : nests) prefetch_pieces_of_rows(tile.nest, loops);
  }
  const auto effort = [](const TileNest& tile) {
    return tile.nest.cost() * static_cast<double>(product(extents_of(tile.nest)).hint());
  };
  const auto busiest = std::ranges::max_element(nests, {}, effort);
  const Size iterations = product(extents_of(busiest->nest));
  if (busiest->nest.has(Role::scattered) || busiest->nest.is_product()) return;
  const bool pauses = std::ranges::any_of(nests, only_streams_out);

  std::vector<BufferId> seen;
  std::vector<Instr> others;
  for (auto tile = nests.begin(); tile != nests.end(); ++tile) {
    Nest& nest = tile->nest;
    const bool is_plain = !has_many && !nest.has(Role::scattered) && !nest.is_product();
    const bool waits =
        (tile == busiest && nest.cost() >= long_formula) || (is_plain && is_hard_to_follow(nest, pauses));
    std::vector<Instr> own;
    for (const Instr& instr : nest.code) {
      if (!is_distant(nest, instr, loops) || instr.kind == Instr::Kind::prefetch || contains(seen, instr.buffer))
        continue;
      const Index& index = instr.indices[0];
      if (tile != busiest) {
        seen.push_back(instr.buffer);
        const bool is_one_run =
            moving(index.terms, nest) == iteration_number(nest) && product(extents_of(nest)) == iterations;
        if (is_one_run && length(others) < prefetch_limit) {
          others.push_back(
              prefetch_of(instr, {index.offset + (tile < busiest ? iterations : 0), iteration_number(busiest->nest)}));
          continue;
        }
      }
      if (is_plain && transposes_a_run(nest, instr)) {
        own.push_back(prefetch_of(instr, {index.offset + next_tile(index.offset), iteration_number(nest)}));
      } else if (tile == busiest || waits) {
        const Index usual = usual_index(nest, index);
        if (const Size lead = own_lead(nest, instr, usual, waits, next_tile); lead != 0)
          own.push_back(prefetch_of(instr, usual + Index{lead}));
      }
    }
    if (tile == busiest) {
      for (const Instr& instr : nest.code) seen.push_back(instr.buffer);
    }
    if (length(own) <= own_prefetch_limit) nest.code.insert(nest.code.end(), own.begin(), own.end());
  }
  busiest->nest.code.insert(busiest->nest.code.end(), others.begin(), others.end());
}

}  // namespace axfuse
