#include "target/cpu/prefetch.h"

#include "ir/launch.h"
#include "ir/support.h"

namespace axfuse::cpu {
namespace {

/// A table smaller than this is in cache soon enough.
constexpr double uncached_bytes = 512 * 1024;

/// Once this much of a row is on its way, the hardware follows by itself.
constexpr int64_t row_bytes_limit = 512;
constexpr int64_t lines_in_flight = 64;

/// The bytes that the loops from `depth` in read in a row at an access, or 0 if it is no indexed access of this depth.
int64_t row_bytes(const Nest& nest, const LoopPlan& plan, const Body& body, const Instr& instr, int depth) {
  double span = 0;
  int64_t run = 1;
  for (const auto& [ref, coefficient] : instr.indices[0].terms) {
    const int own_depth = plan.depth_of(body.varies(ref));
    const int64_t extent = nest.extent_of(ref).hint();
    if (ref < length(nest.axes)) {
      if (own_depth > depth && coefficient == 1) run = extent;
    } else if (own_depth > depth) {
      return 0;
    } else if (own_depth == depth && nest.code[ref].kind == Instr::Kind::bound) {
      span += static_cast<double>(extent) * static_cast<double>(std::abs(coefficient.hint()));
    }
  }
  return span * byte_size(instr.dtype) < uncached_bytes ? 0 : std::min(run * byte_size(instr.dtype), row_bytes_limit);
}

std::vector<bool> needed_for_address(const Nest& nest, Ref access) {
  std::vector<bool> needed(access);
  for (const Index::Term& term : nest.code[access].indices[0].terms) needed[term.ref] = true;
  for (Ref ref = access - 1; ref >= 0; --ref) {
    if (!needed[ref]) continue;
    for (const Ref input : nest.code[ref].inputs()) needed[input] = true;
  }
  return needed;
}

}  // namespace

void emit_prefetches(CodeBuilder& code, const Nest& nest, const LoopPlan& plan, const Body& body, int depth) {
  const Loop& loop = plan.loops[depth - 1];
  if (loop.kind != Loop::Kind::scalar || body.lanes().count > 1) return;
  struct Target {
    Ref access;
    int64_t bytes;
    std::vector<bool> needs;
  };
  std::vector<Target> targets;
  int64_t lines = 0;
  for (Ref ref = 0; ref < length(nest.code); ++ref) {
    const int64_t bytes = nest.code[ref].touches_memory() && !nest.code[ref].cached ? row_bytes(nest, plan, body, nest.code[ref], depth) : 0;
    if (bytes == 0) continue;
    targets.push_back({ref, bytes, needed_for_address(nest, ref)});
    lines += (bytes + cache_line - 1) / cache_line;
  }
  const int64_t distance = std::max<int64_t>(lines_in_flight / std::max<int64_t>(lines, 1), 4);
  const Size& extent = nest.axes[loop.axis].extent;
  if (extent.hint() < 2 * distance) return;

  for (const Target& target : targets) {
    // An index that another prefetch reads must arrive before that one is issued.
    const bool feeds = std::ranges::any_of(
        targets, [&](const Target& t) { return t.access > target.access && t.needs[target.access]; });
    Body ahead = body;
    Value* later = code.CreateAdd(body.value(loop.axis), code.getInt64(feeds ? 2 * distance : distance));
    ahead.set_value(loop.axis, code.CreateBinaryIntrinsic(llvm::Intrinsic::smin, later,
                                                          code.CreateSub(body.size(extent), code.getInt64(1))));
    for (int inner = depth; inner < length(plan.loops); ++inner)
      ahead.set_value(plan.loops[inner].axis, code.getInt64(0));
    for (Ref ref = length(nest.axes); ref < target.access; ++ref) {
      if (target.needs[ref] && body.varies(ref)[loop.axis]) ahead.evaluate(ref);
    }
    Value* row = ahead.address(target.access).first;
    for (int64_t byte = 0; byte < target.bytes; byte += cache_line) {
      Value* line = code.CreateConstGEP1_64(code.getInt8Ty(), row, byte);
      code.CreateIntrinsic(llvm::Intrinsic::prefetch, {code.getPtrTy()},
                           {line, code.getInt32(0), code.getInt32(3), code.getInt32(1)});
    }
  }
}

}  // namespace axfuse::cpu
