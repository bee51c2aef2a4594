#include "target/cpu/memory.h"

#include <llvm/IR/IntrinsicsX86.h>

#include <bit>

#include "ir/launch.h"
#include "ir/support.h"
#include "target/cpu/arithmetic.h"

namespace axfuse::cpu {
namespace {

Value* lane_address(CodeBuilder& code, const Address& address, int k) {
  Value* regular = code.element_address(address.first, address.dtype, code.CreateMul(address.stride, code.getInt64(k)));
  return address.extra == nullptr ? regular : code.element_address(regular, address.dtype, code.lane(address.extra, k));
}

std::optional<int> short_stride(const Address& address) {
  const auto* stride = llvm::dyn_cast<llvm::ConstantInt>(address.stride);
  if (address.extra != nullptr || stride == nullptr || stride->getValue().abs().ugt(shuffled_stride_limit))
    return std::nullopt;
  return static_cast<int>(stride->getSExtValue());
}

/// Whether the lanes' rows follow each other in memory, so that the block is one run.
bool is_dense(const Address& address, const Lanes& columns) {
  return columns.mask == nullptr && short_stride(address) == columns.active;
}

/// Each active lane's distance from `address.first`, if they are all known.
std::optional<std::vector<int64_t>> known_offsets(const Address& address, const Lanes& lanes) {
  const auto* stride = llvm::dyn_cast<llvm::ConstantInt>(address.stride);
  const auto* extra = llvm::dyn_cast_or_null<llvm::Constant>(address.extra);
  if (stride == nullptr || extra == nullptr) return std::nullopt;
  return transformed(count_to(lanes.active), [&](int k) {
    return k * stride->getSExtValue() + llvm::cast<llvm::ConstantInt>(extra->getAggregateElement(k))->getSExtValue();
  });
}

/// One permutation for each register of the table. It ignores the high bits of an index.
Value* look_up(CodeBuilder& code, const Address& address) {
  const int lanes = code.machine().lanes();
  const auto permute = lanes == 16 ? llvm::Intrinsic::x86_avx512_permvar_si_512 : llvm::Intrinsic::x86_avx2_permd;
  Value* indices =
      code.CreateTrunc(code.CreateFreeze(code.pick(address.extra, lanes)), code.type_of(DType::int32, lanes));
  Value* result = nullptr;
  for (int first = 0; first < address.table; first += lanes) {
    Value* part = code.load(DType::int32, code.element_address(address.first, DType::int32, code.getInt64(first)),
                            {lanes, std::min(lanes, address.table - first)});
    Value* picked = code.CreateIntrinsic(permute, {}, {part, indices});
    result = first == 0
                 ? picked
                 : code.CreateSelect(code.CreateICmpSLT(indices, code.constant(int64_t{first}, DType::int32, lanes)),
                                     result, picked);
  }
  return code.CreateBitCast(result, code.type_of(address.dtype, lanes));
}

}  // namespace

Value* emit_load(CodeBuilder& code, const Address& address, const Lanes& lanes) {
  const DType dtype = address.dtype;
  if (address.pattern == Pattern::uniform) return code.load(dtype, address.first);
  if (address.pattern == Pattern::contiguous) return code.load(dtype, address.first, lanes);
  Value* zeros = code.constant(0.0, dtype, lanes.count);
  if (address.pattern == Pattern::reversed) {
    Value* run = code.load(dtype, lane_address(code, address, lanes.active - 1), Lanes::all(lanes.active));
    return code.where_active(lanes, code.pick(run, lanes.count, lanes.active - 1, -1), zeros);
  }
  if (const std::optional<int> stride = short_stride(address); stride && lanes.is_full()) {
    // Two overlapping halves end exactly at the highest element, and are whole vectors.
    const int half = lanes.count / 2;
    const int step = std::abs(*stride);
    const Lanes run = Lanes::all(half * step);
    Value* lowest = lane_address(code, address, *stride < 0 ? lanes.count - 1 : 0);
    auto mask = transformed(count_to(lanes.count), [&](int k) { return k * step + (k < half ? 0 : step - 1); });
    if (*stride < 0) std::ranges::reverse(mask);
    Value* low = code.load(dtype, lowest, run);
    Value* high = code.load(dtype, code.element_address(lowest, dtype, code.getInt64((half - 1) * step + 1)), run);
    return code.CreateShuffleVector(low, high, mask);
  }
  if (address.table > 0 && lanes.count <= code.machine().lanes()) return code.pick(look_up(code, address), lanes.count);
  if (const auto offsets = known_offsets(address, lanes)) {
    const auto [low, high] = std::ranges::minmax(*offsets);
    if (const int64_t span = high - low + 1; span > 1 && span <= shuffled_span_limit) {
      const Lanes run{static_cast<int>(std::bit_ceil<uint64_t>(span)), static_cast<int>(span)};
      auto mask = transformed(*offsets, [&, first = low](int64_t offset) { return static_cast<int>(offset - first); });
      mask.resize(lanes.count);
      return code.CreateShuffleVector(
          code.load(dtype, code.element_address(address.first, dtype, code.getInt64(low)), run), mask);
    }
  }
  const DType moved = dtype == DType::boolean ? DType::uint8 : dtype;
  Value* result = code.constant(0.0, moved, lanes.count);
  for (int k = 0; k < lanes.active; ++k)
    result = code.CreateInsertElement(result, code.load(moved, lane_address(code, address, k)), k);
  return emit_cast(code, result, moved, dtype);
}

void emit_store(CodeBuilder& code, const Address& address, const Lanes& lanes, Value* value,
                std::optional<Op> combiner) {
  const DType dtype = address.dtype;
  const auto write = [&](Value* target, const Lanes& run, Value* written) {
    if (combiner)
      written = emit_combine(code, *combiner, code.load(dtype, target, run), code.spread(written, run.count), dtype);
    code.store(dtype, written, target, run);
  };
  if (address.pattern == Pattern::contiguous) return write(address.first, lanes, value);
  if (address.pattern == Pattern::reversed) {
    return write(lane_address(code, address, lanes.active - 1), Lanes::all(lanes.active),
                 code.pick(code.spread(value, lanes.count), lanes.active, lanes.active - 1, -1));
  }
  for (int k = 0; k < lanes.active; ++k) write(lane_address(code, address, k), {}, code.lane(value, k));
}

std::vector<Value*> load_block(CodeBuilder& code, const Address& address, const Lanes& lanes, const Lanes& columns) {
  const DType dtype = address.dtype;
  if (is_dense(address, columns)) {
    Value* run = code.load(dtype, address.first, {lanes.count * columns.active, lanes.active * columns.active});
    return transformed(count_to(columns.active),
                       [&](int column) { return code.pick(run, lanes.count, column, columns.active); });
  }
  const auto part_of_row = [&](int row, int first, const Lanes& part) {
    if (row >= lanes.active || part.active <= 0) return code.constant(0.0, dtype, part.count);
    return code.load(dtype, code.element_address(lane_address(code, address, row), dtype, code.getInt64(first)), part);
  };
  // Loading half rows swaps the two off-diagonal quarters, which would otherwise take the slowest shuffles.
  const int half = lanes.count / 2;
  const bool by_halves = columns.mask == nullptr && half * byte_size(dtype) >= 16;
  const auto rows = transformed(count_to(lanes.count), [&](int k) {
    if (!by_halves) return part_of_row(k, 0, columns);
    const int first = k / half * half;
    const Lanes part{half, std::min(columns.active - first, half)};
    return code.concatenate({part_of_row(k % half, first, part), part_of_row(k % half + half, first, part)});
  });
  std::vector<Value*> vectors = code.transpose(rows, by_halves ? half : lanes.count);
  vectors.resize(columns.active);
  return vectors;
}

void store_block(CodeBuilder& code, const Address& address, const Lanes& lanes, const Lanes& columns,
                 std::vector<Value*> vectors, Value* streams) {
  const auto write = [&](Value* run, Value* target, const Lanes& written) {
    const bool in_lines = written.is_full() && written.count * byte_size(address.dtype) % cache_line == 0;
    if (streams == nullptr || !in_lines || !lanes.is_full()) return code.store(address.dtype, run, target, written);
    code.stream_if(code.if_at_line(streams, target), address.dtype, run, target);
  };
  if (is_dense(address, columns)) {
    const int count = lanes.active * columns.active;
    const auto interleaved =
        transformed(count_to(count), [&](int k) { return k % columns.active * lanes.count + k / columns.active; });
    return write(code.CreateShuffleVector(code.concatenate(vectors), interleaved), address.first, Lanes::all(count));
  }
  vectors.resize(lanes.count, llvm::PoisonValue::get(vectors[0]->getType()));
  const std::vector<Value*> rows = code.transpose(vectors, lanes.count);
  for (int k = 0; k < lanes.active; ++k) write(rows[k], lane_address(code, address, k), columns);
}

}  // namespace axfuse::cpu
