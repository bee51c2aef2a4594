#include "target/cpu/total.h"

#include "target/cpu/arithmetic.h"

namespace axfuse::cpu {

Total::Total(CodeBuilder& code, const Instr& store, DType dtype, int lanes, bool two_levels)
    : code_(&code),
      combiner_(store.op),
      accumulates_(store.write == Write::accumulate),
      dtype_(dtype),
      lanes_(lanes),
      near_(code.variable(code.type_of(dtype, lanes))) {
  code.CreateStore(start(dtype, lanes), near_);
  if (!two_levels || combiner_ != Op::add || !is_float(dtype)) return;
  far_ = code.variable(code.type_of(DType::float64, lanes));
  code.CreateStore(start(DType::float64, lanes), far_);
}

Value* Total::add(Value* value, const Lanes& lanes) {
  CodeBuilder& code = *code_;
  Value* total = code.CreateLoad(code.type_of(dtype_, lanes_), near_);
  Value* terms = code.where_active(lanes, code.spread(value, lanes.count), start(dtype_, lanes.count));
  Value* combined = emit_combine(code, combiner_, code.pick(total, lanes.count), terms, dtype_);
  if (lanes.count < lanes_) combined = code.where_active({lanes_, lanes.count}, code.pick(combined, lanes_), total);
  code.CreateStore(combined, near_);
  return combined;
}

void Total::flush() {
  if (far_ == nullptr) return;
  CodeBuilder& code = *code_;
  Value* recent = emit_cast(code, code.CreateLoad(code.type_of(dtype_, lanes_), near_), dtype_, DType::float64);
  code.CreateStore(code.CreateFAdd(code.CreateLoad(recent->getType(), far_), recent), far_);
  code.CreateStore(start(dtype_, lanes_), near_);
}

Value* Total::result(DType dtype, bool across_lanes) {
  flush();
  CodeBuilder& code = *code_;
  const DType held = far_ == nullptr ? dtype_ : DType::float64;
  Value* total = code.CreateLoad(code.type_of(held, lanes_), far_ == nullptr ? near_ : far_);
  return emit_cast(code, across_lanes ? emit_horizontal(code, combiner_, total, held) : total, held, dtype);
}

}  // namespace axfuse::cpu
