#include "target/cpu/total.h"

#include "ir/support.h"
#include "target/cpu/arithmetic.h"

namespace axfuse::cpu {

Total::Total(CodeBuilder& code, const Nest& nest, const Instr& store, int lanes, bool two_levels)
    : code_(&code),
      term_(store.operands[0]),
      combiner_(store.op),
      accumulates_(store.write == Write::accumulate),
      dtype_(nest.code[term_].dtype),
      lanes_(lanes),
      near_(code.variable(code.type_of(dtype_, lanes))) {
  if (const Instr& last = nest.code[term_]; last.kind == Instr::Kind::apply && is_float(dtype_) && store.reduces()) {
    // Other products must be rounded, since their terms may cancel exactly.
    squares_ = combiner_ == Op::add && last.op == Op::mul && last.operands[0] == last.operands[1];
    const Instr& first = nest.code[last.operands[0]];
    const bool drops_nans = combiner_ == Op::max && last.op == Op::above && first.kind == Instr::Kind::literal &&
                            first.literal == lowest(dtype_);
    if (drops_nans) combiner_ = Op::above;
    if (squares_ || drops_nans) term_ = last.operands[1];
  }
  code.CreateStore(start(dtype_, lanes), near_);
  if (!two_levels || combiner_ != Op::add || !is_float(dtype_)) return;
  far_ = code.variable(code.type_of(DType::float64, lanes));
  code.CreateStore(start(DType::float64, lanes), far_);
}

Value* Total::add(Value* value, const Lanes& lanes) {
  CodeBuilder& code = *code_;
  Value* total = code.CreateLoad(code.type_of(dtype_, lanes_), near_);
  // Filling up a short vector costs less than taking one of the total's apart.
  const int width = std::clamp(code.machine().vector_bytes / byte_size(dtype_), lanes.count, lanes_);
  Value* terms = code.where_active(lanes, code.spread(value, lanes.count), start(dtype_, lanes.count));
  terms = code.where_active({width, lanes.count}, code.pick(terms, width), start(dtype_, width));
  Value* combined = squares_ ? emit_op(code, Op::fma, {terms, terms, code.pick(total, width)}, dtype_, dtype_)
                             : emit_combine(code, combiner_, code.pick(total, width), terms, dtype_);
  if (width < lanes_) combined = code.where_active({lanes_, width}, code.pick(combined, lanes_), total);
  code.CreateStore(combined, near_);
  return combined;
}

Value* Total::add_in_turn(Value* value, const Lanes& lanes) {
  CodeBuilder& code = *code_;
  const int count = lanes.count;
  const auto add = [&](Value* a, Value* b) { return emit_combine(code, Op::add, a, b, dtype_); };
  Value* sums = code.where_active(lanes, code.spread(value, count), start(dtype_, count));
  for (int distance = 1; distance < count; distance *= 2) {
    const auto earlier = transformed(count_to(count), [&](int k) { return count + k - distance; });
    sums = add(code.CreateShuffleVector(start(dtype_, count), sums, earlier), sums);
  }
  Value* before = code.CreateLoad(code.type_of(dtype_), near_);
  code.CreateStore(add(before, code.lane(sums, count - 1)), near_);
  return add(code.spread(before, count), sums);
}

void Total::flush() {
  if (far_ == nullptr) return;
  CodeBuilder& code = *code_;
  Value* recent = emit_cast(code, code.CreateLoad(code.type_of(dtype_, lanes_), near_), dtype_, DType::float64);
  code.CreateStore(code.CreateFAdd(code.CreateLoad(recent->getType(), far_), recent), far_);
  code.CreateStore(start(dtype_, lanes_), near_);
}

Value* Total::folded(int lanes) {
  flush();
  CodeBuilder& code = *code_;
  Value* total = code.CreateLoad(code.type_of(held(), lanes_), far_ == nullptr ? near_ : far_);
  for (int half = lanes_ / 2; half >= lanes; half /= 2) {
    Value* low = code.pick(total, half);
    total = emit_combine(code, combiner_, low, code.pick(total, half, half), held());
  }
  return total;
}

Value* Total::result(DType dtype, bool across_lanes) {
  return emit_cast(*code_, folded(across_lanes ? 1 : lanes_), held(), dtype);
}

void Total::set_aside(Value* batch, Value* row, int rows) {
  CodeBuilder& code = *code_;
  Value* slot = code.element_address(batch, held(), code.CreateMul(row, code.getInt64(rows)));
  code.store(held(), folded(rows), slot, Lanes::all(rows));
}

Value* Total::results_of(Value* batch, int rows, DType dtype) {
  CodeBuilder& code = *code_;
  std::vector<Value*> totals = transformed(count_to(rows), [&](int row) {
    return code.load(held(), code.element_address(batch, held(), code.getInt64(int64_t{row} * rows)), Lanes::all(rows));
  });
  for (int half = rows / 2; half >= 1; half /= 2) {
    for (int row = 0; row < half; ++row) {
      const auto [low, high] = code.swap_blocks(totals[row], totals[row + half], half);
      totals[row] = emit_combine(code, combiner_, low, high, held());
    }
  }
  return emit_cast(code, totals[0], held(), dtype);
}

}  // namespace axfuse::cpu
