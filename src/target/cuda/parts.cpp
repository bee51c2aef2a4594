#include "target/cuda/parts.h"

#include "fuse/nest_builder.h"
#include "ir/support.h"
#include "kernel/partials.h"
#include "kernel/sweeps.h"

namespace axfuse::cuda {
namespace {

/// Enough blocks for the largest devices. A constant keeps the order of a sum the same on all of them.
constexpr int64_t wanted_blocks = 1024;
constexpr int64_t chunk_work = 8192;
/// A chunk of one row leaves a single partial result, so it may be shorter.
constexpr int64_t row_chunk_work = 2048;
/// Neighbouring columns that a block reduces together.
constexpr int64_t block_columns = 128;
/// Every owner reads all of a scatter's indices, so more would cost more than they save.
constexpr int64_t wanted_owners = 2048;
constexpr int64_t sources_per_owner = 16;

/// A copy of a scatter's destination must fit in shared memory, and cost little to clear and merge.
constexpr int64_t copy_bytes = 32 * 1024;
constexpr int64_t sources_per_copied_element = 8;

Part in_order(const Member& member, Loops& loops) {
  const Nest& nest = member.nest;
  const std::vector<AxisSet> varies = dependences(nest);
  AxisSet chooses_destination;
  for (const Index& index : nest.code.back().indices) {
    for (const Index::Term& term : index.terms) {
      if (term.ref >= length(nest.axes)) chooses_destination |= varies[term.ref];
    }
  }
  const auto rows =
      filtered(axes_with(member, {Role::parallel}), [&](AxisId id) { return chooses_destination[nest.find(id)]; });
  const Size affordable = floor_div(extent_of(nest, axes_with(member, {Role::scattered})), sources_per_owner);
  PartBuilder builder(rows, true, loops);
  builder.lead_with(Part::Lead::owners,
                    max(min(floor_div(wanted_owners, max(extent_of(nest, rows), 1)), affordable), 1));
  builder.add(member);
  return std::move(builder).finish();
}

/// Into how many partial results a reduction is cut, so that few rows still fill the device.
Size count_chunks(const Member& member, const std::vector<AxisId>& rows) {
  const Size kept = extent_of(member.nest, rows);
  const Size reduced = extent_of(member.nest, axes_with(member, {Role::reduced}));
  const bool columns = member.nest.axes[loop_order(member).back()].role == Role::parallel;
  const double together = columns ? std::min<double>(estimate(kept), costs.run_elements) : 1;
  const bool may_grow = !reduced.is_static() && kept.is_static();
  if (estimate(kept) / together >= 2 * costs.few_tiles ||
      (estimate(reduced) * together <= 2 * costs.small_work && !may_grow))
    return 1;
  const int64_t run = columns ? block_columns : 1;
  const Size blocks = max(ceil_div(kept, run), 1);
  return max(
      min(floor_div(wanted_blocks, blocks), floor_div(reduced * min(kept, run), columns ? chunk_work : row_chunk_work)),
      1);
}

/// Atomics on one address take turns, so many sources for few destinations first combine within each block.
std::optional<Part> through_copies(Member scatter, Loops& loops) {
  const Instr store = scatter.nest.code.back();
  const Buffer result = loops.buffers[store.buffer];
  const Size elements = product(result.shape);
  if (store.write != Write::combine || is_half(store.dtype) ||
      !provably_le(elements * byte_size(store.dtype), copy_bytes))
    return std::nullopt;
  const Size work = product(transformed(scatter.nest.axes, std::mem_fn(&Axis::extent)));
  const Size chunks = min(floor_div(work, max(elements * sources_per_copied_element, chunk_work)), wanted_blocks);
  if (estimate(chunks) < costs.few_tiles) return std::nullopt;

  // These nests see one copy, in a buffer like the result.
  const BufferId copy = loops.add({result.dtype, result.shape, dense_strides(result.shape, result.strides)});
  const BufferId copies = make_partials(store, max(chunks, 1), loops).copies;
  const auto over_result = [&](auto body) {
    return Member(0, nest_over(result.shape, Role::parallel, loops, body), loops.buffers);
  };
  const Member clear = over_result([&](NestBuilder& builder, const std::vector<Index>& at) {
    builder.store(copy, at, builder.literal(neutral(store.op, store.dtype), store.dtype));
  });
  const Member merge = over_result([&](NestBuilder& builder, const std::vector<Index>& at) {
    builder.store(store.buffer, at, builder.load(copy, store.dtype, at), Write::combine, store.op);
  });
  scatter.nest.code.back().buffer = copy;
  for (Axis& axis : scatter.nest.axes) axis.role = Role::reduced;

  PartBuilder builder({}, false, loops);
  builder.lead_with(Part::Lead::chunks, max(chunks, 1));
  builder.keep_copies(copies);
  for (const Member* member : {&clear, &std::as_const(scatter), &merge}) {
    builder.add(*member, [&](Instr& access) {
      if (access.buffer != copy) return;
      access.buffer = copies;
      access.indices.insert(access.indices.begin(), Index::of(0));
    });
  }
  return std::move(builder).finish();
}

}  // namespace

PartSequence parts_for(const Member& member, bool ordered, Loops& loops) {
  if (member.nest.has(Role::scattered)) {
    if (ordered) return {{in_order(member, loops)}};
    if (std::optional<Part> part = through_copies(member, loops)) return {{std::move(*part)}};
  }
  const std::vector<AxisId> rows = axes_with(member, {Role::parallel, Role::scattered});
  return in_chunks(member, rows, member.nest.has(Role::reduced) ? count_chunks(member, rows) : 1, loops);
}

}  // namespace axfuse::cuda
