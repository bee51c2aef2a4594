#include "target/cpu/emit.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <bit>

#include "ir/launch.h"
#include "ir/support.h"
#include "target/cpu/arithmetic.h"
#include "target/cpu/columns.h"
#include "target/cpu/prefetch.h"
#include "target/cpu/product.h"
#include "target/cpu/total.h"

namespace axfuse::cpu {
namespace {

/// How many terms each lane of a float sum adds before they move to the second level.
constexpr int64_t terms_per_flush = 64;
/// A block's loop that unrolls to no more than this keeps its transposed vectors in registers.
constexpr int unrolled_instructions = 96;

std::optional<Op> combiner_of(const Instr& store) {
  return store.write == Write::combine || store.write == Write::accumulate ? std::optional(store.op) : std::nullopt;
}

/// Emits the loops of a plan, with each instruction in the outermost loop that it can be computed in.
class LoopEmitter {
 public:
  LoopEmitter(CodeBuilder& code, const Nest& nest, const LoopPlan& plan)
      : code_(code),
        nest_(nest),
        plan_(plan),
        body_(code, nest, plan),
        at_depth_(plan.loops.size() + 1),
        aligning_store_(plan.aligning_store(nest)) {
    for (Ref ref = length(nest.axes); ref < length(nest.code); ++ref) {
      at_depth_[nest.code[ref].is_store() ? length(plan.loops) : plan.depth_of(body_.varies(ref))].push_back(ref);
      if (plan.streams(nest, ref))
        streams_[ref] = plan.patterns[ref] == Pattern::transposed ? body_.wants_streaming() : body_.can_stream(ref);
    }
    totals_depth_ = static_cast<int>(
        std::ranges::count_if(plan.loops, [&](const Loop& loop) { return !carries_total(nest.axes[loop.axis]); }));
    choose_flush_loop();
  }

  void emit(int depth) {
    if (depth == totals_depth_) start_totals();
    for (const Ref ref : at_depth_[depth]) emit_instruction(ref);
    if (depth > 0) prefetch_indexed_rows(code_, nest_, plan_, body_, depth);
    if (depth < length(plan_.loops)) emit_loop(depth);
    if (depth == totals_depth_) store_totals();
  }

 private:
  /// For each transposed access, one vector for each position along the blocked axis.
  using Blocks = std::map<Ref, std::vector<Value*>>;

  [[nodiscard]] bool lanes_are_reduced() const {
    return plan_.vector_axis >= 0 && nest_.axes[plan_.vector_axis].role == Role::reduced;
  }
  [[nodiscard]] int64_t step_of(const Loop& loop) const {
    return loop.kind == Loop::Kind::vector || loop.kind == Loop::Kind::blocks ? plan_.lanes : 1;
  }

  /// Finds the loop in which a float sum grows too long for one level.
  void choose_flush_loop() {
    const auto sums_floats = [](const Instr& instr) {
      return instr.reduces() && instr.op == Op::add && is_float(instr.dtype);
    };
    if (std::ranges::none_of(nest_.code, sums_floats) || nest_.has(Role::ragged)) return;
    int64_t terms = 1;
    for (int depth = length(plan_.loops) - 1; depth >= totals_depth_; --depth) {
      const Loop& loop = plan_.loops[depth];
      const Size extent = loop.kind == Loop::Kind::within_block ? plan_.lanes : nest_.axes[loop.axis].extent;
      const Size trips = ceil_div(extent, step_of(loop));
      if (!extent.is_static() || terms * trips.constant() > 2 * terms_per_flush) {
        flush_depth_ = depth;
        trips_per_flush_ = std::max<int64_t>(terms_per_flush / terms, 1);
        return;
      }
      terms *= trips.constant();
    }
  }

  void start_totals() {
    totals_.clear();
    for (const Ref ref : at_depth_.back()) {
      const Instr& instr = nest_.code[ref];
      if (!instr.reduces() && instr.write != Write::scan) continue;
      totals_.try_emplace(ref, code_, nest_, instr, lanes_are_reduced() ? plan_.lanes : body_.lanes().count,
                          flush_depth_ >= 0);
    }
  }

  void store_totals() {
    for (auto& [ref, total] : totals_) {
      const Instr& instr = nest_.code[ref];
      if (!instr.reduces()) continue;
      if (plan_.batch > 1) {
        total.set_aside(batches_.at(ref), row_in_batch_, plan_.batch);
      } else {
        emit_store(code_, body_.address(ref), body_.lanes(), total.result(instr.dtype, lanes_are_reduced()),
                   combiner_of(instr));
      }
    }
  }

  void emit_instruction(Ref ref) {
    const Instr& instr = nest_.code[ref];
    if (instr.kind == Instr::Kind::prefetch) return emit_planned_prefetch(code_, nest_, plan_, body_, ref);
    for (const Columns& columns : plan_.columns) {
      if (columns.width <= body_.lanes().count && contains(columns.accesses, ref))
        return emit_columns(code_, nest_, body_, columns, ref);
    }
    const auto staged = column_.find(ref);
    const bool is_staged = staged != column_.end();
    if (!is_staged && body_.lanes().count > 1 && walks_across_rows(nest_, plan_, ref))
      prefetch_rest_of_rows(code_, body_.address(ref), body_.lanes());
    if (!instr.is_store()) return is_staged ? body_.set_value(ref, staged->second) : body_.evaluate(ref);
    Value* value = body_.value(instr.operands[0]);
    if (instr.write == Write::scan && plan_.vector_axis >= 0 && nest_.axes[plan_.vector_axis].role == Role::scanned) {
      value = totals_.at(ref).add_in_turn(value, body_.lanes());
    } else if (const auto total = totals_.find(ref); total != totals_.end()) {
      value = total->second.add(body_.value(total->second.term()),
                                lanes_are_reduced() ? body_.lanes() : Lanes::all(body_.lanes().count));
    }
    if (instr.reduces()) return;
    if (instr.write == Write::scan) value = emit_cast(code_, value, nest_.code[instr.operands[0]].dtype, instr.dtype);
    if (is_staged) {
      staged->second = code_.spread(value, plan_.lanes);
      return;
    }
    if (streams_.contains(ref) && body_.lanes().is_full() && body_.lanes().count == plan_.lanes) {
      return code_.stream_if(streams_[ref], instr.dtype, code_.spread(value, plan_.lanes), body_.address(ref).first);
    }
    emit_store(code_, body_.address(ref), body_.lanes(), value, combiner_of(instr));
  }

  void enter(int depth, Value* position) {
    body_.set_value(plan_.loops[depth].axis, position);
    emit(depth + 1);
  }

  Value* lesser(Value* a, Value* b) { return code_.CreateSelect(code_.CreateICmpSLT(a, b), a, b); }

  /// The whole steps of a loop, in strips if its totals are to be flushed.
  void emit_steps(int depth, Value* end) {
    const int64_t step = step_of(plan_.loops[depth]);
    const auto body = [&](Value* position) { enter(depth, position); };
    if (depth != flush_depth_) return code_.loop(code_.getInt64(0), end, step, body);
    const int64_t strip = step * trips_per_flush_;
    code_.loop(code_.getInt64(0), end, strip, [&](Value* start) {
      code_.loop(start, lesser(code_.CreateAdd(start, code_.getInt64(strip)), end), step, body);
      for (auto& [ref, total] : totals_) total.flush();
    });
  }

  void emit_loop(int depth) {
    const Loop& loop = plan_.loops[depth];
    const Size& extent = nest_.axes[loop.axis].extent;
    if (loop.kind == Loop::Kind::vector) return emit_vector_loop(depth, extent);
    if (loop.kind == Loop::Kind::blocks) return emit_blocks(depth, body_.size(extent));
    if (loop.kind == Loop::Kind::within_block) return emit_block(depth);
    if (loop.kind == Loop::Kind::batches) return emit_batches(depth, extent);
    const auto limit = std::ranges::find(nest_.code, Instr::Kind::limit, &Instr::kind);
    emit_steps(depth,
               nest_.axes[loop.axis].role == Role::ragged ? body_.value(limit->operands[0]) : body_.size(extent));
  }

  void emit_batches(int depth, const Size& extent) {
    for (const Ref ref : at_depth_.back()) {
      if (nest_.code[ref].reduces())
        batches_[ref] = code_.variable(code_.type_of(DType::float64, plan_.batch * plan_.batch));
    }
    Value* end = body_.size(extent);
    Value* whole = code_.getInt64(plan_.batch);
    code_.loop(code_.getInt64(0), end, plan_.batch, [&](Value* start) {
      Value* rows = exact_div(extent, plan_.batch) ? whole : lesser(code_.CreateSub(end, start), whole);
      code_.loop(code_.getInt64(0), rows, 1, [&](Value* row) {
        row_in_batch_ = row;
        enter(depth, code_.CreateAdd(start, row));
      });
      body_.set_value(plan_.loops[depth].axis, start);
      for (const auto& [ref, batch] : batches_) {
        const Instr& instr = nest_.code[ref];
        emit_store(code_, {instr.dtype, Pattern::contiguous, body_.address(ref).first},
                   code_.first_lanes(rows, plan_.batch), totals_.at(ref).results_of(batch, plan_.batch, instr.dtype),
                   combiner_of(instr));
      }
    });
  }

  /// Fewer positions than a whole vector has, by a count that is only known at run time.
  void emit_leftovers(int depth, Value* from, Value* to) {
    code_.loop(from, to, plan_.tail_lanes, [&](Value* position) {
      body_.set_lanes(plan_.tail_lanes == 1 ? Lanes{}
                                            : code_.first_lanes(code_.CreateSub(to, position), plan_.tail_lanes));
      enter(depth, position);
    });
  }

  void emit_along_lines(int depth, Value* end) {
    const int bytes = byte_size(nest_.code[aligning_store_].dtype);
    body_.set_value(plan_.vector_axis, code_.getInt64(0));
    Value* start = code_.CreatePtrToInt(body_.address(aligning_store_).first, code_.getInt64Ty());
    Value* head =
        lesser(code_.CreateUDiv(code_.CreateAnd(code_.CreateNeg(start), cache_line - 1), code_.getInt64(bytes)), end);
    const int64_t unit = std::max<int64_t>(plan_.lanes, cache_line / bytes);
    Value* tail = code_.CreateAdd(head, code_.CreateAnd(code_.CreateSub(end, head), -unit));
    emit_leftovers(depth, code_.getInt64(0), head);
    body_.set_value(plan_.vector_axis, head);
    for (auto& [ref, condition] : streams_)
      condition = code_.if_at_line(body_.wants_streaming(), body_.address(ref).first);
    body_.set_lanes(Lanes::all(plan_.lanes));
    code_.loop(head, tail, plan_.lanes, [&](Value* position) { enter(depth, position); });
    emit_leftovers(depth, tail, end);
    body_.set_lanes({});
  }

  void emit_vector_loop(int depth, const Size& extent) {
    Value* end = body_.size(extent);
    if (aligning_store_ >= 0) return emit_along_lines(depth, end);
    Value* whole = code_.CreateAnd(end, -int64_t{plan_.lanes});
    body_.set_lanes(Lanes::all(plan_.lanes));
    emit_steps(depth, whole);
    if (!extent.is_static()) {
      emit_leftovers(depth, whole, end);
    } else if (const auto rest = static_cast<unsigned>(extent.constant() % plan_.lanes); rest > 0) {
      body_.set_lanes(
          {plan_.blocked_axis >= 0 ? plan_.lanes : static_cast<int>(std::bit_ceil(rest)), static_cast<int>(rest)});
      enter(depth, whole);
    }
    body_.set_lanes({});
  }

  void emit_blocks(int depth, Value* end) {
    Value* whole = code_.CreateAnd(end, -int64_t{plan_.lanes});
    block_width_ = code_.getInt64(plan_.lanes);
    emit_steps(depth, whole);
    code_.loop(whole, end, plan_.lanes, [&](Value* start) {
      block_width_ = code_.CreateSub(end, start);
      enter(depth, start);
    });
  }

  void emit_block(int depth) {
    Value* start = body_.value(plan_.blocked_axis);
    const Lanes columns = code_.first_lanes(block_width_, plan_.lanes);
    Blocks blocks;
    for (const Ref ref : at_depth_.back()) {
      if (plan_.patterns[ref] != Pattern::transposed || body_.lanes().count == 1) continue;
      // A partial block needs masked moves, which AVX2 has for 32 bits and more.
      if (columns.mask != nullptr && byte_size(nest_.code[ref].dtype) < 4 && code_.machine().vector_bytes < 64)
        continue;
      if (walks_across_rows(nest_, plan_, ref)) prefetch_rest_of_rows(code_, body_.address(ref), body_.lanes());
      blocks[ref] = nest_.code[ref].is_store() ? std::vector<Value*>(columns.active)
                                               : load_block(code_, body_.address(ref), body_.lanes(), columns);
    }
    const auto run_column = [&](Value* position) { enter(depth, code_.CreateAdd(start, position)); };
    if (columns.mask == nullptr && columns.active * length(at_depth_.back()) <= unrolled_instructions) {
      for (int k = 0; k < columns.active; ++k) {
        for (const auto& [ref, vectors] : blocks) column_[ref] = vectors[k];
        run_column(code_.getInt64(k));
        for (auto& [ref, vectors] : blocks) vectors[k] = column_[ref];
      }
    } else {
      loop_over_columns(blocks, run_column);
    }
    column_.clear();
    body_.set_value(plan_.blocked_axis, start);
    for (const auto& [ref, vectors] : blocks) {
      if (!nest_.code[ref].is_store()) continue;
      store_block(code_, body_.address(ref), body_.lanes(), columns, vectors,
                  streams_.contains(ref) ? streams_[ref] : nullptr);
    }
  }

  /// A loop cannot index registers, so the blocks pass through the stack.
  void loop_over_columns(Blocks& blocks, const std::function<void(Value*)>& run_column) {
    std::map<Ref, Value*> arrays;
    for (const auto& [ref, vectors] : blocks)
      arrays[ref] =
          code_.variable(llvm::ArrayType::get(code_.memory_type_of(nest_.code[ref].dtype, plan_.lanes), plan_.lanes));
    const auto move = [&](Ref ref, Value* column, Value*& vector, bool saves) {
      const DType dtype = nest_.code[ref].dtype;
      Value* slot = code_.element_address(arrays[ref], dtype, code_.CreateMul(column, code_.getInt64(plan_.lanes)));
      if (saves) return code_.store(dtype, vector, slot, Lanes::all(plan_.lanes));
      vector = code_.load(dtype, slot, Lanes::all(plan_.lanes));
    };
    const auto move_blocks = [&](bool of_stores) {
      for (auto& [ref, vectors] : blocks) {
        if (nest_.code[ref].is_store() != of_stores) continue;
        for (int k = 0; k < length(vectors); ++k) move(ref, code_.getInt64(k), vectors[k], !of_stores);
      }
    };
    move_blocks(false);
    code_.loop(code_.getInt64(0), block_width_, 1, [&](Value* position) {
      for (const auto& [ref, vectors] : blocks) move(ref, position, column_[ref], false);
      run_column(position);
      for (auto& [ref, vector] : column_) {
        if (nest_.code[ref].is_store()) move(ref, position, vector, true);
      }
    });
    move_blocks(true);
  }

  CodeBuilder& code_;
  const Nest& nest_;
  const LoopPlan& plan_;
  Body body_;
  std::vector<std::vector<Ref>> at_depth_;
  Ref aligning_store_;
  int totals_depth_ = 0;
  int flush_depth_ = -1;
  int64_t trips_per_flush_ = 1;
  std::map<Ref, Total> totals_;
  std::map<Ref, Value*> column_;   ///< each transposed access's vector at this position in its block
  std::map<Ref, Value*> streams_;  ///< the condition for each store that may bypass the cache
  Value* block_width_ = nullptr;
  std::map<Ref, Value*> batches_;  ///< where each total waits for the other rows of its batch
  Value* row_in_batch_ = nullptr;
};

void promote_variables(llvm::Function& function) {
  std::vector<llvm::AllocaInst*> variables;
  for (llvm::Instruction& instruction : function.getEntryBlock()) {
    auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (variable != nullptr && llvm::isAllocaPromotable(variable)) variables.push_back(variable);
  }
  llvm::DominatorTree dominators(function);
  llvm::PromoteMemToReg(variables, dominators);
}

}  // namespace

void emit_function(llvm::Module& module, const std::string& name, const Nest& nest, const LoopPlan& plan,
                   const Machine& machine) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), {pointer, pointer}, false),
                             llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  // Without these LLVM splits 512-bit vectors on processors that prefer 256.
  function->addFnAttr("prefer-vector-width", std::to_string(8 * machine.vector_bytes));
  function->addFnAttr("min-legal-vector-width", std::to_string(8 * machine.vector_bytes));
  CodeBuilder code(*function, machine);
  // A masked move waits for every line that it spans and for earlier stores there, which is slow for indexed rows.
  code.masks_odd_parts =
      machine.vector_bytes >= 64 && std::ranges::count(nest.code, Instr::Kind::bound, &Instr::kind) == 0;
  plan.rows > 0 ? emit_product(code, nest, plan) : LoopEmitter(code, nest, plan).emit(0);
  code.CreateRetVoid();
  promote_variables(*function);
}

}  // namespace axfuse::cpu
