#include "target/cpu/body.h"

#include "ir/launch.h"
#include "ir/support.h"
#include "target/cpu/arithmetic.h"
#include "target/cpu/indexed_loads.h"

namespace axfuse::cpu {

using Kind = Instr::Kind;

Body::Body(CodeBuilder& code, const Nest& nest, const LoopPlan& plan)
    : code_(&code),
      nest_(&nest),
      plan_(&plan),
      varies_(std::make_shared<std::vector<AxisSet>>(dependences(nest))),
      values_(nest.code.size()) {
  const auto read = [&](int number, llvm::Type* type) {
    if (arguments_.contains(number)) return;
    arguments_[number] = code.CreateLoad(
        type, code.CreateConstGEP1_64(code.getInt64Ty(), code.GetInsertBlock()->getParent()->getArg(0), number));
  };
  const auto read_size = [&](const Size& size) {
    if (const std::optional<int> number = size.as_symbol()) read(*number, code.getInt64Ty());
  };
  read_size(nest.streams);
  for (const Axis& axis : nest.axes) read_size(axis.extent);
  for (const Instr& instr : nest.code) {
    if (instr.touches_memory()) read(instr.buffer, code.getPtrTy());
    for (const Index& index : instr.indices) {
      read_size(index.offset);
      for (const Index::Term& term : index.terms) read_size(term.coefficient);
    }
  }
}

Value* Body::size(const Size& size) const {
  if (const std::optional<int> number = size.as_symbol()) return arguments_.at(*number);
  require(size.is_static(), "a function's sizes are constants or arguments");
  return code_->getInt64(size.constant());
}

std::array<Value*, 3> Body::parts_of(const Index& index) const {
  CodeBuilder& code = *code_;
  std::vector<Index::Term> terms = index.terms;
  // Summing from the outer loops in leaves the partial sums invariant in the inner ones.
  std::ranges::stable_sort(terms, {}, [&](const Index::Term& term) { return plan_->depth_of(varies(term.ref)); });
  Value* first = size(index.offset);
  Value* extra = nullptr;
  for (const auto& [ref, coefficient] : terms) {
    const int lanes = CodeBuilder::lanes_of(values_[ref]);
    Value* term = coefficient == 1 ? values_[ref] : code.CreateMul(values_[ref], code.spread(size(coefficient), lanes));
    Value*& sum = lanes > 1 ? extra : first;
    sum = sum == nullptr || sum == code.getInt64(0) ? term : code.CreateAdd(sum, term);
  }
  return {first, size(lanes_.count > 1 ? index.coefficient(plan_->vector_axis) : 0), extra};
}

Address Body::address(Ref access) const {
  const Instr& instr = nest_->code[access];
  const auto [first, stride, extra] = parts_of(instr.indices[0]);
  return {instr.dtype,
          lanes_.count > 1 ? plan_->patterns[access] : Pattern::uniform,
          code_->element_address(arguments_.at(instr.buffer), instr.dtype, first),
          stride,
          extra,
          lanes_.count > 1 ? table_in_registers(*nest_, access, *varies_, plan_->vector_axis, code_->machine()) : 0};
}

Value* Body::can_stream(Ref store) const {
  CodeBuilder& code = *code_;
  const Instr& instr = nest_->code[store];
  Value* starts = code.CreatePtrToInt(arguments_.at(instr.buffer), code.getInt64Ty());
  for (const auto& [ref, coefficient] : instr.indices[0].terms) {
    if (ref != plan_->vector_axis)
      starts = code.CreateOr(starts, code.CreateMul(size(coefficient), code.getInt64(byte_size(instr.dtype))));
  }
  return code.if_at_line(wants_streaming(), starts);
}

Value* Body::index_value(const Index& index, DType dtype) const {
  CodeBuilder& code = *code_;
  const auto [first, stride, extra] = parts_of(index);
  llvm::Type* element = code.type_of(dtype);
  Value* value = code.CreateTrunc(first, element);
  if (stride != code.getInt64(0)) {
    Value* steps = code.CreateMul(code.lane_numbers(element, lanes_.count),
                                  code.spread(code.CreateTrunc(stride, element), lanes_.count));
    value = code.CreateAdd(code.spread(value, lanes_.count), steps);
  }
  if (extra == nullptr) return value;
  return code.CreateAdd(code.spread(value, lanes_.count), code.CreateTrunc(extra, code.type_of(dtype, lanes_.count)));
}

Value* Body::digit(const Instr& instr) const {
  CodeBuilder& code = *code_;
  Value* position = index_value(instr.indices[0], DType::int64);
  // A size of an empty tensor must not trap where the division is hoisted out of the empty loop.
  const auto divisor = [&](int k) {
    Value* given = size(instr.indices[k].offset);
    return code.spread(code.CreateSelect(code.CreateIsNull(given), code.getInt64(1), given),
                       CodeBuilder::lanes_of(position));
  };
  Value* quotient = code.CreateUDiv(position, divisor(1));
  return instr.wraps ? code.CreateURem(quotient, divisor(2)) : quotient;
}

Value* Body::bound(const Instr& instr) const {
  CodeBuilder& code = *code_;
  Value* index = values_[instr.operands[0]];
  const int lanes = CodeBuilder::lanes_of(index);
  Value* extent = size(instr.indices[0].offset);
  if (instr.wraps)
    index = code.CreateSelect(code.CreateIsNeg(index), code.CreateAdd(index, code.spread(extent, lanes)), index);
  return code.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index,
                                    code.spread(code.CreateSub(extent, code.getInt64(1)), lanes));
}

void Body::check(const Instr& instr) const {
  CodeBuilder& code = *code_;
  Value* bad = values_[instr.operands[0]];
  const int lanes = CodeBuilder::lanes_of(bad);
  if (lanes > 1)
    bad = code.CreateBitCast(code.where_active(lanes_, bad, code.constant(0.0, DType::boolean, lanes)),
                             code.getIntNTy(lanes));
  code.if_unlikely(code.CreateIsNotNull(bad), [&] {
    Value* value = values_[instr.operands[1]];
    if (CodeBuilder::lanes_of(value) > 1) {
      value = code.CreateExtractElement(
          value, lanes > 1 ? code.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bad, code.getTrue()) : code.getInt32(0));
    }
    Value* report = code.GetInsertBlock()->getParent()->getArg(1);
    Value* failure = size(instr.indices[0].offset);
    code.if_unlikely(code.CreateICmpSLT(failure, code.load(DType::int64, report)), [&] {
      code.store(DType::int64, failure, report);
      code.store(DType::int64, value, code.CreateConstGEP1_64(code.getInt8Ty(), report, offsetof(Report, value)));
    });
  });
}

void Body::evaluate(Ref ref) {
  const Instr& instr = nest_->code[ref];
  Value*& result = values_[ref];
  if (instr.kind == Kind::check) check(instr);
  if (instr.kind == Kind::digit) result = digit(instr);
  if (instr.kind == Kind::bound) result = bound(instr);
  if (instr.kind == Kind::literal) result = code_->constant(instr.literal, instr.dtype);
  if (instr.kind == Kind::index) result = index_value(instr.indices[0], instr.dtype);
  if (instr.kind == Kind::load) result = emit_load(*code_, address(ref), lanes_);
  if (instr.kind != Kind::apply) return;
  int lanes = 1;
  for (const Ref operand : instr.operands) lanes = std::max(lanes, CodeBuilder::lanes_of(values_[operand]));
  const auto operands =
      transformed(instr.operands, [&](Ref operand) { return code_->spread(values_[operand], lanes); });
  const DType from = nest_->code[instr.operands.back()].dtype;
  const auto is_conversion = [&](Ref operand) {
    return nest_->code[operand].kind == Kind::apply && nest_->code[operand].op == Op::cast;
  };
  if (instr.op == Op::sub && from == DType::float64 && lanes > 1 && is_conversion(instr.operands[0])) {
    result = emit_difference_on_multipliers(*code_, operands[0], operands[1]);
    return;
  }
  const bool is_paired = plan_->in_pairs && lanes == plan_->lanes && lanes_.is_full() &&
                         (from == DType::bfloat16 || instr.dtype == DType::bfloat16);
  result = is_paired ? emit_paired_cast(*code_, instr.op, operands[0], from, instr.dtype)
                     : emit_op(*code_, instr.op, operands, from, instr.dtype);
}

}  // namespace axfuse::cpu
