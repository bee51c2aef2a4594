#include "ops/pieces.h"

#include <atomic>
#include <bit>

#include "fuse/nest_builder.h"
#include "ops/shapes.h"
#include "runtime/workers.h"

namespace axfuse::ops {
namespace {

constexpr int longest_run_log = 5;
constexpr int64_t tile_bytes = 32 * 1024;
/// A tile takes enough rows to move this much of a typical piece, but no more than the cache has ways for.
constexpr int64_t piece_bytes_in_tile = 512;
constexpr int64_t rows_for_narrow_pieces = 32;

enum LoopArgument : uint8_t { from, to, rows, from_stride, to_stride, runs, run_stride, streams, argument_count };

/// Copies `runs` runs of `run` elements in each row. Runs may overlap, so no length needs a masked remainder.
Nest copy_loop(DType dtype, int64_t run) {
  const auto argument = [](LoopArgument number, int64_t hint) { return Size::symbol(number, hint); };
  std::vector<Axis> axes = {{0, argument(rows, 1)}, {1, argument(runs, 1)}};
  if (run > 1) axes.push_back({2, run});
  const Index within = Index::of(1) * argument(run_stride, 64) + (run > 1 ? Index::of(2) : Index{});
  NestBuilder builder(axes);
  builder.store(to, {Index::of(0) * argument(to_stride, 1024) + within},
                builder.load(from, dtype, {Index::of(0) * argument(from_stride, 1024) + within}), Write::stream);
  Nest nest = std::move(builder).finish();
  if (run == 1 << longest_run_log) nest.streams = argument(streams, 0);
  return nest;
}

/// A tensor as rows, in bytes.
struct Rows {
  int64_t address, stride, start, end;  ///< `start` and `end` are columns of the whole
};

struct Job {
  bool joins, streams;
  Rows whole;
  std::vector<Rows> pieces;
  std::span<const cpu::LoadedFunction> loops;
  int unit_log = 0;  ///< of the bytes in the loops' elements

  void copy_block(const Rows& piece, int64_t row, int64_t row_count, int64_t start, int64_t width) const {
    const int log =
        std::min(static_cast<int>(std::bit_width(static_cast<uint64_t>(width))) - 1, longest_run_log + unit_log);
    const int64_t run = int64_t{1} << log;
    const Rows& source = joins ? piece : whole;
    const Rows& target = joins ? whole : piece;
    const auto call = [&](int64_t column, int64_t count, int64_t step) {
      const auto at = [&](const Rows& side) { return side.address + row * side.stride + column - side.start; };
      const std::array<int64_t, argument_count> arguments = {at(source),
                                                             at(target),
                                                             row_count,
                                                             source.stride >> unit_log,
                                                             target.stride >> unit_log,
                                                             count,
                                                             step >> unit_log,
                                                             static_cast<int64_t>(streams)};
      loops[log - unit_log].function(arguments.data(), nullptr);
    };
    if (width < 2 * run) return call(start, width == run ? 1 : 2, width - run);
    call(start, width / run, run);
    if (width % run != 0) call(start + width - run, 1, run);
  }

  void copy_tile(int64_t row, int64_t row_count, int64_t start, int64_t end) const {
    auto piece = std::ranges::upper_bound(pieces, start, {}, &Rows::end);
    for (; piece != pieces.end() && piece->start < end; ++piece) {
      const int64_t first = std::max(start, piece->start);
      copy_block(*piece, row, row_count, first, std::min(end, piece->end) - first);
    }
  }
};

}  // namespace

void PieceCopier::copy(const TensorView& whole, std::span<const TensorView> pieces, int axis, Direction direction,
                       Host& host) {
  const int64_t row_count = TensorView{.sizes = whole.sizes.first(axis)}.elements();
  const int64_t element = byte_size(whole.dtype);
  int64_t unit = 4;
  const auto rows_of = [&](const TensorView& tensor, int64_t start) {
    const Rows rows{reinterpret_cast<int64_t>(tensor.data), *row_stride(tensor, axis) * element, start,
                    start + tensor.elements() / row_count * element};
    unit = std::gcd(unit, rows.address | rows.stride | rows.end);
    return rows;
  };
  Job job{direction == Direction::join, 2 * whole.elements() * element >= last_cache_bytes, rows_of(whole, 0)};
  job.pieces.reserve(pieces.size());
  for (const TensorView& piece : pieces) {
    if (piece.elements() > 0) job.pieces.push_back(rows_of(piece, job.pieces.empty() ? 0 : job.pieces.back().end));
  }
  if (loops_[unit].empty()) {
    const DType dtype = unit == 4 ? DType::int32 : (unit == 2 ? DType::int16 : DType::int8);
    loops_[unit] =
        jit_.load(transformed(count_to(longest_run_log + 1), [&](int log) { return copy_loop(dtype, 1 << log); }));
  }
  job.loops = loops_[unit];
  job.unit_log = std::countr_zero(static_cast<uint64_t>(unit));

  const int64_t width = job.whole.end;
  const int64_t for_pieces = std::min(piece_bytes_in_tile * length(job.pieces) / width, rows_for_narrow_pieces);
  const int64_t tile_rows = std::clamp<int64_t>(std::max(tile_bytes / width, for_pieces), 1, row_count);
  const auto tile_width = static_cast<int64_t>(std::bit_ceil<uint64_t>(tile_bytes / tile_rows + cache_line));
  const int64_t across = (width + tile_width - 1) / tile_width;
  const int64_t tiles = (row_count + tile_rows - 1) / tile_rows * across;
  // In the launcher's costs, a load and a store of four bytes.
  const int workers = workers_for(width * row_count + 8 * row_count * length(job.pieces), host);
  const auto work = [&](int worker) {
    for (int64_t tile = tiles * worker / workers; tile < tiles * (worker + 1) / workers; ++tile) {
      const int64_t row = tile / across * tile_rows;
      const int64_t start = tile % across * tile_width;
      job.copy_tile(row, std::min(tile_rows, row_count - row), start, std::min(start + tile_width, width));
    }
    finish_stores();
  };
  const KernelScope scope(host, direction == Direction::join ? "autofused_cat" : "autofused_split", workers > 1);
  workers > 1 ? host.run_workers(workers, work) : work(0);
}

}  // namespace axfuse::ops
