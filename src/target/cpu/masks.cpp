#include "target/cpu/masks.h"

#include <llvm/IR/PatternMatch.h>

namespace axfuse::cpu {
namespace {

constexpr unsigned narrowest_bits = 32;

/// Of the elements that a vector of bools came from, or 0.
unsigned compared_bits(Value* mask) {
  const auto* comparison = llvm::dyn_cast<llvm::CmpInst>(mask);
  return comparison == nullptr || !mask->getType()->isVectorTy()
             ? 0
             : comparison->getOperand(0)->getType()->getScalarSizeInBits();
}

/// Integers that are negative where `mask` holds.
Value* as_signs(CodeBuilder& code, Value* mask, unsigned bits) {
  namespace pattern = llvm::PatternMatch;
  llvm::Type* integers = mask->getType()->getWithNewBitWidth(bits);
  if (auto* test = llvm::dyn_cast<llvm::ICmpInst>(mask);
      test != nullptr && test->getPredicate() == llvm::CmpInst::ICMP_SLT &&
      test->getOperand(0)->getType() == integers && pattern::match(test->getOperand(1), pattern::m_Zero()))
    return test->getOperand(0);
  // LLVM moves logic in front of extensions unless something stands between, and has such a fence only for floats.
  llvm::Type* floats = integers->getWithNewType(bits == narrowest_bits ? code.getFloatTy() : code.getDoubleTy());
  Value* fenced = code.CreateArithmeticFence(code.CreateBitCast(code.CreateSExt(mask, integers), floats), floats);
  return code.CreateBitCast(fenced, integers);
}

}  // namespace

Value* emit_logic(CodeBuilder& code, Op op, const std::vector<Value*>& operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  if (op == Op::bit_not) {
    auto* test = llvm::dyn_cast<llvm::CmpInst>(a);
    return test == nullptr ? code.CreateNot(a)
                           : code.CreateCmp(test->getInversePredicate(), test->getOperand(0), test->getOperand(1));
  }
  const auto logic =
      op == Op::bit_and ? llvm::Instruction::And : (op == Op::bit_or ? llvm::Instruction::Or : llvm::Instruction::Xor);
  const auto [narrower, wider] = std::minmax({compared_bits(a), compared_bits(b)});
  if (code.machine().vector_bytes == 64 || wider < narrowest_bits) return code.CreateBinOp(logic, a, b);
  const unsigned bits = narrower < narrowest_bits ? wider : narrower;
  Value* signs = as_signs(code, a, bits);
  return code.CreateIsNeg(code.CreateBinOp(logic, signs, as_signs(code, b, bits)));
}

}  // namespace axfuse::cpu
