#include "target/ascend/totals.h"

#include "ir/support.h"
#include "target/ascend/expressions.h"
#include "target/ascend/scalar_unit.h"
#include "target/ascend/transfers.h"

namespace axfuse::ascend {
namespace {

Op combiner_of(const Instr& store) {
  if (store.dtype != DType::boolean) return store.op;
  return store.op == Op::add || store.op == Op::max ? Op::max : Op::min;
}

/// The vector unit reduces float32, which also holds every short integer.
bool reduces_on_vectors(Op combiner, DType dtype) {
  return combiner != Op::mul && (dtype == DType::float32 || (combiner != Op::add && byte_size(dtype) <= 2));
}

}  // namespace

Total::Total(Values& before, const Instr& store)
    : store_(store),
      combiner_(combiner_of(store)),
      on_vectors_(reduces_on_vectors(combiner_, store.dtype)),
      span_(filtered(before.tiling.span, [&](int axis) { return before.nest.axes[axis].role != Role::reduced; })) {
  const Literal start = identity(combiner_, store.dtype);
  const Frame frame = before.frame_of(span_);
  if (on_vectors_) {
    total_ = before.builder.fill(DType::float32, frame, as_double(start));
    if (store.operands.size() > 1) nans_ = before.builder.fill(DType::float32, frame, 0.0);
    return;
  }
  total_ = before.builder.new_tile(store.dtype, frame);
  ScalarUnit scalar(before, span_);
  scalar.assign(total_, scalar.position_in(total_, span_), literal_text(start, store.dtype));
}

void Total::combine(Values& values, Op combiner, Ref terms, const Operand& into) const {
  const Span& whole = values.tiling.span;
  Operand part = values.builder.convert(values.tile(terms, whole), DType::float32);
  if (span_ != whole)
    part = values.builder.reduce(combiner, part, values.frame_of(whole), !contains(span_, whole.back()));
  const Opcode opcode = combiner == Op::add ? Opcode::tadd : (combiner == Op::max ? Opcode::tmax : Opcode::tmin);
  values.builder.add(Compute{opcode, into, {into, part}});
}

void Total::add(Values& values) const {
  if (on_vectors_) {
    combine(values, combiner_, store_.operands[0], total_);
    if (nans_) combine(values, Op::add, store_.operands[1], *nans_);
    return;
  }
  ScalarUnit scalar(values, values.tiling.span);
  const std::string term = scalar.value(store_.operands[0]);
  scalar.assign(total_, scalar.position_in(total_, span_),
                op_text(combiner_, {scalar.read(total_, span_), term}, store_.dtype));
}

void Total::finish(Values& after) const {
  // Subtracting +0 keeps the sign of a zero.
  const Operand total = nans_ ? after.builder.compute(Opcode::tsub, {total_, *nans_}) : total_;
  store(after, store_, span_, after.builder.convert(total, store_.dtype));
}

}  // namespace axfuse::ascend
