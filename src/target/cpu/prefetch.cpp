#include "target/cpu/prefetch.h"

#include "ir/launch.h"
#include "ir/support.h"

namespace axfuse::cpu {
namespace {

/// A table smaller than this is in cache soon enough.
constexpr double uncached_bytes = 512 * 1024;
/// The processor has many short rows on their way by itself, and a prefetch computes their indices twice.
constexpr int64_t short_row_bytes = 32;
constexpr double uncached_short_row_bytes = 4 << 20;

/// Once this much of a row is on its way, the hardware follows by itself.
constexpr int64_t row_bytes_limit = 512;
constexpr int64_t lines_in_flight = 64;

constexpr int64_t followed_streams = 12;
constexpr int64_t row_lookahead = 512;
/// A transpose has many more rows in flight.
constexpr int64_t block_lookahead = 128;

/// The bytes that the loops from `depth` in read in a row at an access, or 0 if it is no indexed access of this depth.
int64_t row_bytes(const Nest& nest, const LoopPlan& plan, const Body& body, const Instr& instr, int depth) {
  double span = 0;
  int64_t run = body.lanes().count > 1 && instr.indices[0].coefficient(plan.vector_axis) == 1 ? body.lanes().count : 1;
  for (const auto& [ref, coefficient] : instr.indices[0].terms) {
    const int own_depth = plan.depth_of(body.varies(ref));
    const int64_t extent = nest.extent_of(ref).hint();
    if (ref < length(nest.axes)) {
      if (own_depth > depth && coefficient == 1) run = extent;
    } else if (own_depth > depth || (plan.vector_axis >= 0 && body.varies(ref)[plan.vector_axis])) {
      return 0;
    } else if (own_depth == depth && nest.code[ref].kind == Instr::Kind::bound) {
      span += static_cast<double>(extent) * static_cast<double>(std::abs(coefficient.hint()));
    }
  }
  const int64_t bytes = run * byte_size(instr.dtype);
  const double near_bytes = bytes < short_row_bytes ? uncached_short_row_bytes : uncached_bytes;
  return span * byte_size(instr.dtype) < near_bytes ? 0 : std::min(bytes, row_bytes_limit);
}

}  // namespace

void emit_prefetch(CodeBuilder& code, Value* address, int64_t bytes, int64_t skipped) {
  for (int64_t byte = 0; byte < bytes; byte += cache_line) {
    Value* line = code.CreateConstGEP1_64(code.getInt8Ty(), address, skipped + byte);
    code.CreateIntrinsic(llvm::Intrinsic::prefetch, {code.getPtrTy()},
                         {line, code.getInt32(0), code.getInt32(3), code.getInt32(1)});
  }
}

void emit_planned_prefetch(CodeBuilder& code, const Nest& nest, const LoopPlan& plan, Body body, Ref prefetch) {
  const Instr& instr = nest.code[prefetch];
  const int lanes = body.lanes().active;
  // Vectors across rows then cover those rows a vector at a time, instead of the first row many times.
  const int64_t row = lanes > 1 ? instr.indices[0].coefficient(plan.vector_axis).hint() : 0;
  for (const auto& [axis, step] : instr.indices[0].terms) {
    if (step.hint() > 0 && step.hint() < row)
      body.set_value(axis, code.CreateMul(body.value(axis), code.getInt64(lanes)));
  }
  emit_prefetch(code, body.address(prefetch).first, int64_t{lanes} * byte_size(instr.dtype));
}

void prefetch_indexed_rows(CodeBuilder& code, const Nest& nest, const LoopPlan& plan, const Body& body, int depth) {
  const Loop& loop = plan.loops[depth - 1];
  if (loop.kind != Loop::Kind::scalar && loop.kind != Loop::Kind::batches) return;
  struct Target {
    Ref access;
    int64_t bytes;
    std::vector<bool> needs;
  };
  std::vector<Target> targets;
  int64_t lines = 0;
  for (Ref ref = 0; ref < length(nest.code); ++ref) {
    const int64_t bytes = nest.code[ref].touches_memory() && !nest.code[ref].cached
                              ? row_bytes(nest, plan, body, nest.code[ref], depth)
                              : 0;
    if (bytes == 0) continue;
    targets.push_back(
        {ref, bytes, needed_for(nest, transformed(nest.code[ref].indices[0].terms, std::mem_fn(&Index::Term::ref)))});
    lines += (bytes + cache_line - 1) / cache_line;
  }
  const int64_t distance = std::max<int64_t>(lines_in_flight / std::max<int64_t>(lines, 1), 4);
  const Size& extent = nest.axes[loop.axis].extent;
  // Past its end, a ragged loop's positions are those of the next row, and stay in bounds.
  const bool ragged = nest.axes[loop.axis].role == Role::ragged;
  if (!ragged && extent.hint() < 2 * distance) return;

  for (const Target& target : targets) {
    // An index that another prefetch reads must arrive before that one is issued.
    const bool feeds = std::ranges::any_of(
        targets, [&](const Target& t) { return t.access > target.access && t.needs[target.access]; });
    Body ahead = body;
    Value* later = code.CreateAdd(body.value(loop.axis), code.getInt64(feeds ? 2 * distance : distance));
    ahead.set_value(loop.axis, ragged
                                   ? later
                                   : code.CreateBinaryIntrinsic(llvm::Intrinsic::smin, later,
                                                                code.CreateSub(body.size(extent), code.getInt64(1))));
    for (int inner = depth; inner < length(plan.loops); ++inner)
      ahead.set_value(plan.loops[inner].axis, code.getInt64(0));
    for (Ref ref = length(nest.axes); ref < target.access; ++ref) {
      if (target.needs[ref] && body.varies(ref)[loop.axis]) ahead.evaluate(ref);
    }
    Value* row = ahead.address(target.access).first;
    emit_prefetch(code, row, target.bytes);
  }
}

bool walks_across_rows(const Nest& nest, const LoopPlan& plan, Ref access) {
  const Instr& instr = nest.code[access];
  if (!instr.touches_memory() || instr.cached || instr.reduces() || plan.streams(nest, access)) return false;
  const auto is_far = [&](int axis) {
    return nest.axes[axis].extent.hint() >= followed_streams &&
           std::abs(instr.indices[0].coefficient(axis).hint()) * byte_size(instr.dtype) >= 2 * row_lookahead;
  };
  if (plan.patterns[access] == Pattern::transposed) return is_far(plan.vector_axis);
  return plan.patterns[access] == Pattern::contiguous && plan.loops.back().axis != plan.vector_axis &&
         is_far(plan.loops.back().axis);
}

void prefetch_rest_of_rows(CodeBuilder& code, const Address& address, const Lanes& lanes) {
  const int bytes = lanes.count * byte_size(address.dtype);
  for (int row = 0; row < (address.pattern == Pattern::transposed ? lanes.active : 1); ++row) {
    Value* start =
        code.element_address(address.first, address.dtype, code.CreateMul(address.stride, code.getInt64(row)));
    emit_prefetch(code, start, bytes, address.pattern == Pattern::transposed ? block_lookahead : row_lookahead);
  }
}

}  // namespace axfuse::cpu
