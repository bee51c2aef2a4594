#include "target/cpu/arithmetic.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <cmath>

#include "ir/support.h"
#include "target/cpu/masks.h"
#include "target/cpu/math_library.h"
#include "target/cpu/sine.h"

namespace axfuse::cpu {
namespace {

namespace intrinsic = llvm::Intrinsic;
using Values = std::vector<Value*>;

Value* like(Value* value, int64_t number) { return llvm::ConstantInt::getSigned(value->getType(), number); }

Value* float_like(Value* value, double number) { return llvm::ConstantFP::get(value->getType(), number); }

// Without conversion instructions, scaling by 2^112 moves between the two formats' exponents, subnormals included.
constexpr int float16_shift = 13;

Value* widen_float16_by_hand(CodeBuilder& code, Value* half, llvm::Type* single) {
  Value* bits = code.CreateZExt(half, single->getWithNewType(code.getInt32Ty()));
  Value* moved = code.CreateShl(code.CreateAnd(bits, 0x7fff), float16_shift);
  Value* small = code.CreateBitCast(moved, single);
  Value* finite = code.CreateBitCast(code.CreateFMul(small, float_like(small, 0x1p112)), bits->getType());
  Value* is_finite = code.CreateICmpSLT(moved, like(bits, 0x7c00 << float16_shift));
  Value* magnitude = code.CreateSelect(is_finite, finite, code.CreateOr(moved, 0x7f800000));
  return code.CreateBitCast(code.CreateOr(magnitude, code.CreateShl(code.CreateAnd(bits, 0x8000), 16)), single);
}

Value* round_to_float16_by_hand(CodeBuilder& code, Value* single, llvm::Type* result) {
  llvm::Type* integers = single->getType()->getWithNewType(code.getInt32Ty());
  Value* magnitude = code.CreateUnaryIntrinsic(intrinsic::fabs, single);
  // Adding a power of two whose last place is float16's rounds the magnitude to nearest even.
  Value* power =
      code.CreateBitCast(code.CreateAnd(code.CreateBitCast(magnitude, integers), 0x7f800000), single->getType());
  Value* rounder = code.CreateFMul(code.CreateMaxNum(power, float_like(power, 0x1p-14)), float_like(power, 0x1p13));
  Value* rounded = code.CreateFSub(code.CreateFAdd(magnitude, rounder), rounder);
  Value* bits = code.CreateLShr(code.CreateBitCast(code.CreateFMul(rounded, float_like(power, 0x1p-112)), integers),
                                float16_shift);
  bits = code.CreateSelect(code.CreateFCmpOGE(magnitude, float_like(power, 65520)), like(bits, 0x7c00), bits);
  bits = code.CreateSelect(code.CreateFCmpUNO(single, single), like(bits, 0x7e00), bits);
  Value* sign = code.CreateAnd(code.CreateLShr(code.CreateBitCast(single, integers), 16), 0x8000);
  return code.CreateTrunc(code.CreateOr(bits, sign), result);
}

Value* widen_half(CodeBuilder& code, Value* bits, DType dtype) {
  const int lanes = CodeBuilder::lanes_of(bits);
  llvm::Type* single = code.type_of(DType::float32, lanes);
  if (dtype == DType::float16 && !code.machine().converts_float16) return widen_float16_by_hand(code, bits, single);
  if (dtype == DType::float16)
    return code.CreateFPExt(code.CreateBitCast(bits, bits->getType()->getWithNewType(code.getHalfTy())), single);
  return code.CreateBitCast(code.CreateShl(code.CreateZExt(bits, code.type_of(DType::int32, lanes)), 16), single);
}

/// Applies `function` to each `step` lanes of the operands, and joins its results.
Value* in_parts(CodeBuilder& code, const Values& operands, int step,
                const std::function<Value*(const Values&)>& function) {
  const int lanes = CodeBuilder::lanes_of(operands[0]);
  Values parts;
  for (int first = 0; first < lanes; first += step) {
    parts.push_back(function(
        transformed(operands, [&](Value* operand) { return code.CreateFreeze(code.pick(operand, step, first)); })));
  }
  if (step > 1 || lanes == 1) return code.pick(step > 1 ? code.concatenate(parts) : parts[0], lanes);
  Value* result = operands[0];
  for (int k = 0; k < lanes; ++k) result = code.CreateInsertElement(result, parts[k], k);
  return result;
}

/// As `round_upper_halves` for one register of AVX-512, in half the instructions.
Value* round_register(CodeBuilder& code, Value* single, bool short_nans) {
  llvm::Type* words = code.type_of(DType::int32, 16);
  llvm::Type* halves = code.type_of(DType::int16, 32);
  if (!short_nans) {
    // A digit for each class of value: both kinds of NaN become the default one, and the others stay.
    Value* choices = llvm::ConstantInt::get(words, 0x33);
    single =
        code.CreateIntrinsic(intrinsic::x86_avx512_mask_fixupimm_ps_512, {},
                             {single, single, choices, code.getInt32(0), code.getInt16(UINT16_MAX), code.getInt32(4)});
  }
  Value* bits = code.CreateBitCast(single, words);
  // The sum of these two halves rounds to even, and one instruction adds both to the word.
  Value* addends = code.CreateBitCast(code.CreateOr(code.CreateAnd(bits, 0x10000), 0x7fff), halves);
  return code.CreateAdd(bits,
                        code.CreateIntrinsic(intrinsic::x86_avx512_pmaddw_d_512, {}, {addends, like(addends, 1)}));
}

/// Words whose upper halves are the nearest bfloat16 values.
Value* round_upper_halves(CodeBuilder& code, Value* single, bool short_nans) {
  if (code.machine().lanes() == 16 && CodeBuilder::lanes_of(single) >= 16)
    return in_parts(code, {single}, 16, [&](const Values& part) { return round_register(code, part[0], short_nans); });
  Value* bits = code.CreateBitCast(single, single->getType()->getWithNewType(code.getInt32Ty()));
  Value* to_even = code.CreateAdd(code.CreateAnd(code.CreateLShr(bits, 16), 1), like(bits, 0x7fff));
  Value* rounded = code.CreateAdd(bits, to_even);
  // Rounding a NaN's payload could carry into the sign.
  return short_nans ? rounded
                    : code.CreateSelect(code.CreateFCmpUNO(single, single),
                                        like(bits, static_cast<int32_t>(0xffc00000)), rounded);
}

Value* round_to_half(CodeBuilder& code, Value* single, DType dtype, bool short_nans = false) {
  const int lanes = CodeBuilder::lanes_of(single);
  llvm::Type* result = code.type_of(dtype, lanes);
  if (dtype == DType::float16 && !code.machine().converts_float16)
    return round_to_float16_by_hand(code, single, result);
  if (dtype == DType::float16)
    return code.CreateBitCast(code.CreateFPTrunc(single, result->getWithNewType(code.getHalfTy())), result);
  return code.CreateTrunc(code.CreateLShr(round_upper_halves(code, single, short_nans), 16), result);
}

/// Every lane goes through the same function, alone or not, so that equal inputs give equal bits.
Value* call_library(CodeBuilder& code, const std::string& name, const Values& operands, DType dtype) {
  const std::string scalar_name = dtype == DType::float32 ? name + "f" : name;
  const int hardware_lanes = code.machine().vector_bytes / byte_size(dtype);
  const std::string vector_name = vector_math_function(scalar_name, length(operands), hardware_lanes, code.machine());
  const int step = vector_name.empty() ? 1 : hardware_lanes;
  llvm::Type* type = code.type_of(dtype, step);
  llvm::FunctionCallee callee = code.GetInsertBlock()->getModule()->getOrInsertFunction(
      vector_name.empty() ? scalar_name : vector_name,
      llvm::FunctionType::get(type, std::vector(operands.size(), type), false));
  return in_parts(code, operands, step, [&](const Values& part) { return code.CreateCall(callee, part); });
}

/// Whole vectors take the way that is `usual` unless it fails in some lane.
Value* unless_any(CodeBuilder& code, Value* fails, const std::function<Value*()>& usual,
                  const std::function<Value*()>& otherwise) {
  Value* result = nullptr;
  llvm::Type* type = nullptr;
  const auto keep = [&](const std::function<Value*()>& way) {
    return [&] {
      Value* value = way();
      if (result == nullptr) result = code.variable(type = value->getType());
      code.CreateStore(value, result);
    };
  };
  Value* lanes = code.CreateBitCast(code.CreateFreeze(fails), code.getIntNTy(CodeBuilder::lanes_of(fails)));
  code.if_unlikely(code.CreateIsNotNull(lanes), keep(otherwise), keep(usual));
  return code.CreateLoad(type, result);
}

/// Vector units before AVX-512 convert and divide 64-bit integers one lane at a time.
Value* exceeds_int32(CodeBuilder& code, Value* wide) {
  return code.CreateICmpUGT(code.CreateAdd(wide, like(wide, INT32_MAX)), like(wide, 2 * int64_t{INT32_MAX}));
}

Value* as_int32(CodeBuilder& code, Value* integer, bool is_signed = true) {
  return code.CreateIntCast(integer, integer->getType()->getWithNewBitWidth(32), is_signed);
}

/// C's `fmod`, exactly. While the quotient's whole part has all its digits it is right or one too large, and a fused
/// multiply-add leaves the rest unrounded.
Value* float_remainder(CodeBuilder& code, Value* a, Value* b) {
  const auto in_library = [&] { return code.CreateFRem(a, b); };
  if (!code.machine().has_fma) return in_library();
  Value* dividend = code.CreateUnaryIntrinsic(intrinsic::fabs, a);
  Value* divisor = code.CreateUnaryIntrinsic(intrinsic::fabs, b);
  Value* quotient = code.CreateUnaryIntrinsic(intrinsic::trunc, code.CreateFDiv(dividend, divisor));
  Value* fails = code.CreateOr(
      code.CreateFCmpOGE(quotient, float_like(a, std::ldexp(1.0, a->getType()->getFPMantissaWidth() - 1))),
      code.CreateFCmpOEQ(divisor, llvm::ConstantFP::getInfinity(a->getType())));
  const auto fused = [&] {
    Value* rest = code.CreateIntrinsic(intrinsic::fma, {a->getType()}, {code.CreateFNeg(quotient), divisor, dividend});
    rest = code.CreateSelect(code.CreateFCmpOLT(rest, float_like(a, 0)), code.CreateFAdd(rest, divisor), rest);
    return code.CreateBinaryIntrinsic(intrinsic::copysign, rest, a);
  };
  return unless_any(code, fails, fused, in_library);
}

Value* sine(CodeBuilder& code, Op op, Value* x, DType dtype) {
  const auto in_library = [&] { return call_library(code, std::string(info(op).name), {x}, dtype); };
  if (dtype != DType::float32 || !code.machine().has_fma) return in_library();
  Value* inlined = emit_modest_sine(code, op, x);
  Value* is_large = code.CreateFCmpOGT(code.CreateUnaryIntrinsic(intrinsic::fabs, x), float_like(x, modest_angle));
  // A lane's result does not depend on its neighbours.
  return unless_any(
      code, is_large, [&] { return inlined; }, [&] { return code.CreateSelect(is_large, in_library(), inlined); });
}

Value* float_op(CodeBuilder& code, Op op, const Values& operands, DType dtype) {
  Value* a = operands.front();
  Value* b = operands.size() > 1 ? operands[1] : nullptr;
  const auto call = [&](intrinsic::ID id) { return code.CreateIntrinsic(id, {a->getType()}, operands); };
  // These selects are single instructions on x86.
  const auto above = [&] { return code.CreateSelect(code.CreateFCmpOGT(b, a), b, a); };
  const auto below = [&] { return code.CreateSelect(code.CreateFCmpOLT(b, a), b, a); };
  const auto unless_nan = [&](Value* result) { return code.CreateSelect(code.CreateFCmpUNO(b, b), b, result); };
  switch (op) {
      // clang-format off
    case Op::neg: return code.CreateFNeg(a);
    case Op::abs: return call(intrinsic::fabs);
    case Op::add: return code.CreateFAdd(a, b);
    case Op::sub: return code.CreateFSub(a, b);
    case Op::mul: return code.CreateFMul(a, b);
    case Op::div: return code.CreateFDiv(a, b);
    case Op::rem: return float_remainder(code, a, b);
    case Op::min: return unless_nan(below());
    case Op::max: return unless_nan(above());
    case Op::below: return below();
    case Op::above: return above();
    case Op::eq: return code.CreateFCmpOEQ(a, b);
    case Op::ne: return code.CreateFCmpUNE(a, b);
    case Op::lt: return code.CreateFCmpOLT(a, b);
    case Op::le: return code.CreateFCmpOLE(a, b);
    case Op::fma: return call(code.machine().has_fma ? intrinsic::fma : intrinsic::fmuladd);
    case Op::sqrt: return call(intrinsic::sqrt);
    case Op::floor: return call(intrinsic::floor);
    case Op::ceil: return call(intrinsic::ceil);
    case Op::trunc: return call(intrinsic::trunc);
    case Op::round: return call(intrinsic::nearbyint);
    case Op::sin: case Op::cos: return sine(code, op, a, dtype);
    case Op::copysign: return call(intrinsic::copysign);
    // clang-format on
    default:
      if (info(op).domain != Domain::library) fail("{} takes no floats", info(op).name);
      return call_library(code, std::string(info(op).name), operands, dtype);
  }
}

/// The divisor is neither 0 nor -1.
Value* quotient_of(CodeBuilder& code, Value* a, Value* b, bool is_signed) {
  const auto by_lane = [&] { return is_signed ? code.CreateSDiv(a, b) : code.CreateUDiv(a, b); };
  if (!a->getType()->isVectorTy() || llvm::isa<llvm::Constant>(b)) return by_lane();
  // Rounding to float64 cannot carry a quotient of 32-bit integers past a whole number.
  const auto in_float64 = [&] {
    const auto real = [&](Value* integer) {
      return code.CreateSIToFP(as_int32(code, integer, is_signed), a->getType()->getWithNewType(code.getDoubleTy()));
    };
    Value* quotient = code.CreateFPToSI(code.CreateFDiv(real(a), real(b)), a->getType()->getWithNewBitWidth(32));
    return code.CreateIntCast(quotient, a->getType(), true);
  };
  if (a->getType()->getScalarSizeInBits() <= 32) return in_float64();
  return unless_any(code, code.CreateOr(exceeds_int32(code, a), exceeds_int32(code, b)), in_float64, by_lane);
}

/// Dividing by zero, or the lowest integer by -1, would trap.
Value* divide_integers(CodeBuilder& code, Op op, Value* a, Value* b, bool is_signed) {
  if (!llvm::isa<llvm::Constant>(b)) b = code.CreateFreeze(b);
  Value* minus_one = is_signed ? code.CreateICmpEQ(b, like(b, -1)) : code.CreateICmpEQ(b, like(b, 0));
  Value* divisor = code.CreateSelect(code.CreateOr(minus_one, code.CreateICmpEQ(b, like(b, 0))), like(b, 1), b);
  Value* quotient = quotient_of(code, a, divisor, is_signed);
  if (op == Op::rem) return code.CreateSub(a, code.CreateMul(quotient, divisor));
  return code.CreateSelect(minus_one, code.CreateNeg(a), quotient);
}

Value* float_to_integer(CodeBuilder& code, Value* value, DType to) {
  llvm::Type* type = code.type_of(to, CodeBuilder::lanes_of(value));
  // Narrow integers wrap through a wide one, as compiled C++ does; a value out of range is unspecified, not poison.
  const auto through = [&](int bits) {
    return [&, bits] {
      return code.CreateIntCast(code.CreateFreeze(code.CreateFPToSI(value, type->getWithNewBitWidth(bits))), type,
                                true);
    };
  };
  if (to != DType::int64 && to != DType::uint8) return through(32)();
  if (!type->isVectorTy()) return through(64)();
  Value* is_large = code.CreateFCmpUGE(code.CreateUnaryIntrinsic(intrinsic::fabs, value), float_like(value, 0x1p31));
  return unless_any(code, is_large, through(32), through(64));
}

Value* integer_op(CodeBuilder& code, Op op, const Values& operands, DType dtype) {
  Value* a = operands.front();
  Value* b = operands.back();
  const bool is_signed = !is_unsigned(dtype);
  switch (op) {
      // clang-format off
    case Op::neg: return code.CreateNeg(a);
    case Op::abs: return is_signed ? code.CreateBinaryIntrinsic(intrinsic::abs, a, code.getFalse()) : a;
    case Op::add: return dtype == DType::boolean ? code.CreateOr(a, b) : code.CreateAdd(a, b);
    case Op::sub: return code.CreateSub(a, b);
    case Op::mul: return dtype == DType::boolean ? code.CreateAnd(a, b) : code.CreateMul(a, b);
    case Op::div: case Op::rem: return divide_integers(code, op, a, b, is_signed);
    case Op::min: return dtype == DType::boolean ? code.CreateAnd(a, b) : code.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Op::max: return dtype == DType::boolean ? code.CreateOr(a, b) : code.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Op::eq: return code.CreateICmpEQ(a, b);
    case Op::ne: return code.CreateICmpNE(a, b);
    case Op::lt: return is_signed ? code.CreateICmpSLT(a, b) : code.CreateICmpULT(a, b);
    case Op::le: return is_signed ? code.CreateICmpSLE(a, b) : code.CreateICmpULE(a, b);
    case Op::bit_not: return code.CreateNot(a);
    case Op::bit_and: return code.CreateAnd(a, b);
    case Op::bit_or: return code.CreateOr(a, b);
    case Op::bit_xor: return code.CreateXor(a, b);
    case Op::shift_left: return code.CreateShl(a, b);
    case Op::shift_right: return is_signed ? code.CreateAShr(a, b) : code.CreateLShr(a, b);
    // clang-format on
    default:
      fail("{} takes no integers", info(op).name);
  }
}

}  // namespace

Value* emit_cast(CodeBuilder& code, Value* value, DType from, DType to) {
  if (from == to) return value;
  if (is_half(from)) return emit_cast(code, widen_half(code, value, from), DType::float32, to);
  if (is_half(to)) return round_to_half(code, emit_cast(code, value, from, DType::float32), to);
  const int lanes = CodeBuilder::lanes_of(value);
  llvm::Type* type = code.type_of(to, lanes);
  if (to == DType::boolean) return emit_op(code, Op::ne, {value, code.constant(0.0, from, lanes)}, from, to);
  if (is_float(from) && is_float(to)) return code.CreateFPCast(value, type);
  if (from == DType::int64 && is_float(to) && lanes > 1) {
    return unless_any(
        code, exceeds_int32(code, value), [&] { return code.CreateSIToFP(as_int32(code, value), type); },
        [&] { return code.CreateSIToFP(value, type); });
  }
  if (is_float(to)) return is_unsigned(from) ? code.CreateUIToFP(value, type) : code.CreateSIToFP(value, type);
  return is_float(from) ? float_to_integer(code, value, to) : code.CreateIntCast(value, type, !is_unsigned(from));
}

Value* emit_op(CodeBuilder& code, Op op, const Values& operands, DType dtype, DType result) {
  if (op == Op::cast) return emit_cast(code, operands[0], dtype, result);
  if (op == Op::bitcast)
    return code.CreateBitCast(operands[0], code.type_of(result, CodeBuilder::lanes_of(operands[0])));
  if (op == Op::narrow) return round_to_half(code, operands[0], result, true);
  if (op == Op::select) return code.CreateSelect(operands[0], operands[1], operands[2]);
  if (dtype == DType::boolean && op == Op::ne) op = Op::bit_xor;
  if (dtype == DType::boolean && contains(std::array{Op::bit_and, Op::bit_or, Op::bit_xor, Op::bit_not}, op))
    return emit_logic(code, op, operands);
  return is_float(dtype) ? float_op(code, op, operands, dtype) : integer_op(code, op, operands, dtype);
}

Value* emit_difference_on_multipliers(CodeBuilder& code, Value* a, Value* b) {
  if (!code.machine().has_fma) return code.CreateFSub(a, b);
  // LLVM would otherwise make this a subtraction again.
  Value* minus_one = code.CreateArithmeticFence(float_like(b, -1), b->getType());
  return code.CreateIntrinsic(intrinsic::fma, {a->getType()}, {b, minus_one, a});
}

Value* emit_paired_cast(CodeBuilder& code, Op op, Value* value, DType from, DType to) {
  if (from == to) return value;
  constexpr int64_t upper_half = 0xffff0000;
  const int lanes = CodeBuilder::lanes_of(value);
  if (from == DType::bfloat16) {
    Value* words = code.CreateBitCast(value, code.type_of(DType::int32, lanes / 2));
    Value* bits = code.concatenate({code.CreateShl(words, 16), code.CreateAnd(words, upper_half)});
    return emit_cast(code, code.CreateBitCast(bits, code.type_of(DType::float32, lanes)), DType::float32, to);
  }
  Value* words = round_upper_halves(code, emit_cast(code, value, from, DType::float32), op == Op::narrow);
  Value* even = code.CreateLShr(code.pick(words, lanes / 2), 16);
  Value* odd = code.CreateAnd(code.pick(words, lanes / 2, lanes / 2), upper_half);
  return code.CreateBitCast(code.CreateOr(even, odd), code.type_of(to, lanes));
}

Value* emit_combine(CodeBuilder& code, Op combiner, Value* total, Value* value, DType dtype) {
  const DType type = arithmetic_type(dtype);
  const Values operands = {emit_cast(code, total, dtype, type), emit_cast(code, value, dtype, type)};
  return emit_cast(code, emit_op(code, combiner, operands, type, type), type, dtype);
}

}  // namespace axfuse::cpu
