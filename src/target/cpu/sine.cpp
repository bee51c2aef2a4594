#include "target/cpu/sine.h"

#include <array>
#include <numbers>
#include <span>

#include "kernel/math.h"

namespace axfuse::cpu {
namespace {

/// All are positive, so that -0 stays -0.
constexpr std::array quarter_turn_parts = {0x1.921fb4p0, 0x1.4442dp-24, 0x1.846988p-48};

// Minimax fits in r^2 for |r| <= 0.795, highest power first: sin(r) / r, and cos(r).
constexpr std::array sine_fit = {-0.0001950747, 0.008332104, -0.16666654, 1.0};
constexpr std::array cosine_fit = {2.442942e-05, -0.0013887294, 0.041666646, -0.5, 1.0};

}  // namespace

Value* emit_modest_sine(CodeBuilder& code, Op op, Value* x) {
  llvm::Type* real = x->getType();
  llvm::Type* integer = real->getWithNewType(code.getInt32Ty());
  const auto number = [&](double value) { return llvm::ConstantFP::get(real, value); };
  const auto fma = [&](Value* a, Value* b, Value* c) {
    return code.CreateIntrinsic(llvm::Intrinsic::fma, {real}, {a, b, c});
  };

  Value* rounded = fma(x, number(2 * std::numbers::inv_pi), number(rounder));
  Value* turns = code.CreateFSub(rounded, number(rounder));
  Value* rest = x;
  for (const double part : quarter_turn_parts) rest = fma(turns, number(-part), rest);
  Value* square = code.CreateFMul(rest, rest);
  const auto polynomial = [&](std::span<const double> fit) {
    Value* sum = number(fit.front());
    for (const double coefficient : fit.subspan(1)) sum = fma(sum, square, number(coefficient));
    return sum;
  };
  Value* sine = code.CreateFMul(rest, polynomial(sine_fit));
  Value* cosine = polynomial(cosine_fit);

  Value* quadrant =
      code.CreateAdd(code.CreateBitCast(rounded, integer), llvm::ConstantInt::get(integer, op == Op::cos ? 1 : 0));
  Value* value = code.CreateSelect(code.CreateIsNull(code.CreateAnd(quadrant, 1)), sine, cosine);
  Value* sign = code.CreateShl(code.CreateAnd(quadrant, 2), 30);
  return code.CreateBitCast(code.CreateXor(code.CreateBitCast(value, integer), sign), real);
}

}  // namespace axfuse::cpu
