#include "target/cpu/product.h"

#include <bit>

#include "ir/launch.h"
#include "ir/support.h"
#include "target/cpu/arithmetic.h"
#include "target/cpu/prefetch.h"

namespace axfuse::cpu {
namespace {

/// The innermost loop takes this many terms in each turn, or all of them if there are few more.
constexpr int64_t unrolled_terms = 4;
constexpr int64_t unrolled_whole = 7;

class ProductEmitter {
 public:
  ProductEmitter(CodeBuilder& code, const Nest& nest, const LoopPlan& plan)
      : code_(code), nest_(nest), plan_(plan), body_(code, nest, plan), store_(length(nest.code) - 1) {
    for (const auto& [axis, kind] : plan.loops) row_axes_[axis] = kind == Loop::Kind::rows;
  }

  void emit(int depth) {
    if (depth == length(plan_.loops) || nest_.axes[plan_.loops[depth].axis].role == Role::reduced)
      return emit_block(depth);
    const auto [axis, kind] = plan_.loops[depth];
    if (kind == Loop::Kind::rows) return emit_rows(depth);
    if (kind == Loop::Kind::vector) return emit_columns(depth);
    code_.loop(code_.getInt64(0), extent(axis), 1, [&, axis = axis](Value* position) {
      positions_[axis] = position;
      emit(depth + 1);
    });
  }

 private:
  struct Column {
    Value* start;
    Lanes lanes;
  };

  [[nodiscard]] Value* extent(int axis) const { return body_.size(nest_.axes[axis].extent); }
  Value* plus(Value* value, int64_t step) { return step == 0 ? value : code_.CreateAdd(value, code_.getInt64(step)); }

  /// Runs `body` for a remainder, which is emitted with no unrolling.
  template <typename Emit>
  void as_remainder(Emit body) {
    const bool before = std::exchange(in_remainder_, true);
    body();
    in_remainder_ = before;
  }

  void emit_columns(int depth) {
    const int64_t step = plan_.lanes * plan_.vectors;
    const auto enter = [&](Value* start, int64_t width) {
      columns_.clear();
      for (int64_t first = 0; first < width; first += plan_.lanes)
        columns_.push_back(
            {plus(start, first), {plan_.lanes, static_cast<int>(std::min<int64_t>(plan_.lanes, width - first))}});
      emit(depth + 1);
    };
    Value* end = extent(plan_.vector_axis);
    Value* rest = code_.CreateURem(end, code_.getInt64(step));
    Value* whole = code_.CreateSub(end, rest);
    code_.loop(code_.getInt64(0), whole, step, [&](Value* start) { enter(start, step); });
    if (const auto* fixed = llvm::dyn_cast<llvm::ConstantInt>(rest)) {
      if (!fixed->isZero()) enter(whole, fixed->getSExtValue());
      return;
    }
    code_.loop(whole, end, plan_.lanes, [&](Value* start) {
      columns_ = {{start, code_.first_lanes(code_.CreateSub(end, start), plan_.lanes)}};
      as_remainder([&] { emit(depth + 1); });
    });
  }

  void emit_rows(int depth) {
    const int end_depth = depth + static_cast<int>(row_axes_.count());
    Value* count = code_.getInt64(1);
    for (int k = depth; k < end_depth; ++k) count = code_.CreateMul(count, extent(plan_.loops[k].axis));
    const auto enter = [&](Value* start, int height) {
      rows_.assign(height, {});
      for (int row = 0; row < height; ++row) {
        Value* rest = plus(start, row);
        for (int k = end_depth - 1; k > depth; --k) {
          rows_[row][plan_.loops[k].axis] = code_.CreateURem(rest, extent(plan_.loops[k].axis));
          rest = code_.CreateUDiv(rest, extent(plan_.loops[k].axis));
        }
        rows_[row][plan_.loops[depth].axis] = rest;
      }
      emit(end_depth);
    };
    const auto blocks = [&](Value* start, Value* end, int height) {
      code_.loop(start, end, height, [&](Value* position) { enter(position, height); });
    };
    start_lookahead(end_depth, count);
    if (const auto* fixed = llvm::dyn_cast<llvm::ConstantInt>(count)) {
      // Blocks of nearly equal height, since a low one has too few totals to hide the latency of each.
      const int64_t total = fixed->getSExtValue();
      const int64_t pieces = std::max<int64_t>((total + plan_.rows - 1) / plan_.rows, 1);
      const auto low = static_cast<int>(total / pieces);
      Value* border = code_.getInt64(total % pieces * (low + 1));
      blocks(code_.getInt64(0), border, low + 1);
      return blocks(border, count, std::max(low, 1));
    }
    Value* done = code_.getInt64(0);
    for (int height = plan_.rows; height > 0; height = static_cast<int>(std::bit_floor<unsigned>(height - 1))) {
      Value* end = code_.CreateSub(count, code_.CreateURem(code_.CreateSub(count, done), code_.getInt64(height)));
      height == plan_.rows ? blocks(done, end, height) : as_remainder([&] { blocks(done, end, height); });
      done = end;
    }
  }

  /// While the blocks of rows pass over one panel, each requests its share of the next, which follows it in memory.
  /// Otherwise the first block would wait for memory and the others leave it idle.
  void start_lookahead(int depth, Value* row_count) {
    const Instr* load = nest_.panel_load();
    const bool is_innermost = depth < length(plan_.loops) && nest_.axes[plan_.loops[depth].axis].role == Role::reduced;
    const Size& width = nest_.axes[plan_.vector_axis].extent;
    if (load == nullptr || !is_innermost || !width.is_static() || width.constant() > plan_.lanes * plan_.vectors ||
        load->indices[0].coefficient(plan_.loops.back().axis) != width)
      return;
    term_bytes_ = width.constant() * byte_size(load->dtype);
    Value* panel_bytes = code_.getInt64(term_bytes_);
    for (int k = depth; k < length(plan_.loops); ++k) {
      panel_bytes = code_.CreateMul(panel_bytes, extent(plan_.loops[k].axis));
      positions_[plan_.loops[k].axis] = code_.getInt64(0);
    }
    known_.clear();
    Value* panel = address(static_cast<Ref>(load - nest_.code.data()), 0, 0).first;
    lookahead_ = code_.variable(code_.getPtrTy());
    code_.CreateStore(code_.CreateGEP(code_.getInt8Ty(), panel, panel_bytes), lookahead_);
    row_blocks_ = code_.CreateUDiv(plus(row_count, plan_.rows - 1), code_.getInt64(plan_.rows));
    row_blocks_ = code_.CreateSelect(code_.CreateIsNull(row_blocks_), code_.getInt64(1), row_blocks_);
    usual_row_blocks_ = std::max<int64_t>(ceil_div(volume(nest_, row_axes_), plan_.rows).hint(), 1);
  }

  void look_ahead(int64_t terms, Value* step) {
    if (lookahead_ == nullptr) return;
    Value* next = code_.CreateLoad(code_.getPtrTy(), lookahead_);
    emit_prefetch(code_, next, std::max<int64_t>(terms * term_bytes_ / usual_row_blocks_, 1));
    code_.CreateStore(code_.CreateGEP(code_.getInt8Ty(), next, step), lookahead_);
  }

  void emit_block(int depth) {
    const DType dtype = nest_.code[store_].dtype;
    totals_.clear();
    for (size_t k = 0; k < rows_.size() * columns_.size(); ++k) {
      totals_.push_back(code_.variable(code_.type_of(dtype, plan_.lanes)));
      code_.CreateStore(code_.constant(0.0, dtype, plan_.lanes), totals_.back());
    }
    emit_terms(depth);
    for_each_total([&](int row, int column, Value* total) {
      Value* sum = code_.CreateLoad(code_.type_of(dtype, plan_.lanes), total);
      emit_store(code_, address(store_, row, column), columns_[column].lanes, sum, std::nullopt);
    });
  }

  void emit_terms(int depth) {
    if (depth == length(plan_.loops)) return add_term();
    const int axis = plan_.loops[depth].axis;
    const Size& terms = nest_.axes[axis].extent;
    const bool innermost = depth + 1 == length(plan_.loops);
    int64_t unrolled = 1;
    if (innermost && !in_remainder_)
      unrolled = terms.is_static() && terms.constant() <= unrolled_whole ? terms.constant() : unrolled_terms;
    const auto turns = [&](Value* start, Value* end, int64_t count) {
      Value* step = innermost && lookahead_ != nullptr
                        ? code_.CreateUDiv(plus(row_blocks_, count * term_bytes_ - 1), row_blocks_)
                        : nullptr;
      code_.loop(start, end, count, [&](Value* first) {
        if (innermost) look_ahead(count, step);
        for (int64_t k = 0; k < count; ++k) {
          positions_[axis] = plus(first, k);
          emit_terms(depth + 1);
        }
      });
    };
    Value* whole = code_.CreateSub(extent(axis), code_.CreateURem(extent(axis), code_.getInt64(unrolled)));
    turns(code_.getInt64(0), whole, unrolled);
    if (unrolled > 1) turns(whole, extent(axis), 1);
  }

  template <typename Visit>
  void for_each_total(Visit visit) {
    known_.clear();
    for (int k = 0; k < length(totals_); ++k) visit(k / length(columns_), k % length(columns_), totals_[k]);
  }

  void add_term() {
    const DType dtype = nest_.code[store_].dtype;
    for_each_total([&](int row, int column, Value* total) {
      std::vector<Value*> operands = transformed(
          nest_.factors(), [&](Ref factor) { return code_.spread(value(factor, row, column), plan_.lanes); });
      operands.push_back(code_.CreateLoad(operands[0]->getType(), total));
      code_.CreateStore(emit_op(code_, Op::fma, operands, dtype, dtype), total);
    });
  }

  /// Gives the body what an instruction reads, for one row and one vector of the block.
  void prepare(const std::vector<Ref>& inputs, int row, int column) {
    const auto values = transformed(inputs, [&](Ref input) { return value(input, row, column); });
    for (int k = 0; k < length(inputs); ++k) body_.set_value(inputs[k], values[k]);
    body_.set_lanes(columns_[column].lanes);
  }

  Address address(Ref access, int row, int column) {
    prepare(transformed(nest_.code[access].indices[0].terms, std::mem_fn(&Index::Term::ref)), row, column);
    return body_.address(access);
  }

  /// An instruction is emitted once for all the rows and vectors that it does not vary along.
  Value* value(Ref ref, int row, int column) {
    if (ref == plan_.vector_axis) return columns_[column].start;
    if (ref < length(nest_.axes)) return row_axes_[ref] ? rows_[row].at(ref) : positions_.at(ref);
    const AxisSet varies = body_.varies(ref);
    const std::array key = {ref, (varies & row_axes_).any() ? row : 0, varies[plan_.vector_axis] ? column : 0};
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    prepare(nest_.code[ref].inputs(), row, column);
    body_.evaluate(ref);
    return known_[key] = body_.value(ref);
  }

  CodeBuilder& code_;
  const Nest& nest_;
  const LoopPlan& plan_;
  Body body_;
  Ref store_;
  AxisSet row_axes_;
  bool in_remainder_ = false;
  std::map<int, Value*> positions_;
  std::vector<std::map<int, Value*>> rows_ = {{}};  ///< each row's position along the row axes
  std::vector<Column> columns_;
  std::vector<Value*> totals_;
  std::map<std::array<int, 3>, Value*> known_;

  Value* lookahead_ = nullptr;
  Value* row_blocks_ = nullptr;
  int64_t usual_row_blocks_ = 1;
  int64_t term_bytes_ = 0;
};

}  // namespace

void emit_product(CodeBuilder& code, const Nest& nest, const LoopPlan& plan) {
  ProductEmitter(code, nest, plan).emit(0);
}

}  // namespace axfuse::cpu
