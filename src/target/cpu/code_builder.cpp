#include "target/cpu/code_builder.h"

#include <llvm/IR/MDBuilder.h>

#include <bit>

#include "ir/launch.h"
#include "ir/support.h"

namespace axfuse::cpu {
namespace {

llvm::Type* in_lanes(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

}  // namespace

CodeBuilder::CodeBuilder(llvm::Function& function, const Machine& machine)
    : IRBuilder(llvm::BasicBlock::Create(function.getContext(), "", &function)), machine_(machine) {}

int CodeBuilder::lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* CodeBuilder::memory_type_of(DType dtype, int lanes) {
  if (dtype == DType::float32 || dtype == DType::float64) {
    return in_lanes(dtype == DType::float32 ? getFloatTy() : getDoubleTy(), lanes);
  }
  return in_lanes(getIntNTy(8 * byte_size(dtype)), lanes);
}

llvm::Type* CodeBuilder::type_of(DType dtype, int lanes) {
  return dtype == DType::boolean ? in_lanes(getInt1Ty(), lanes) : memory_type_of(dtype, lanes);
}

Value* CodeBuilder::constant(Literal value, DType dtype, int lanes) {
  value = convert(value, dtype);
  llvm::Type* type = type_of(dtype, lanes);
  if (!is_float(dtype)) return llvm::ConstantInt::get(type, std::get<int64_t>(value), !is_unsigned(dtype));
  if (!is_half(dtype)) return llvm::ConstantFP::get(type, as_double(value));
  return CreateBitCast(
      llvm::ConstantFP::get(in_lanes(dtype == DType::float16 ? getHalfTy() : getBFloatTy(), lanes), as_double(value)),
      type);
}

void CodeBuilder::loop(Value* begin, Value* end, int64_t step, const std::function<void(Value*)>& body) {
  const auto* span = llvm::dyn_cast<llvm::ConstantInt>(CreateSub(end, begin));
  if (span != nullptr && span->getSExtValue() <= step) {
    if (span->getSExtValue() > 0) body(begin);
    return;
  }
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* top = llvm::BasicBlock::Create(Context, "", before->getParent());
  llvm::BasicBlock* after = llvm::BasicBlock::Create(Context);
  if (span != nullptr) {
    CreateBr(top);
  } else {
    CreateCondBr(CreateICmpSLT(begin, end), top, after);
  }
  SetInsertPoint(top);
  llvm::PHINode* counter = CreatePHI(getInt64Ty(), 2);
  counter->addIncoming(begin, before);
  body(counter);
  Value* next = CreateNSWAdd(counter, getInt64(step));
  counter->addIncoming(next, GetInsertBlock());
  CreateCondBr(CreateICmpSLT(next, end), top, after);
  after->insertInto(before->getParent());
  SetInsertPoint(after);
}

void CodeBuilder::if_unlikely(Value* condition, const std::function<void()>& body,
                              const std::function<void()>& otherwise) {
  const auto new_block = [&] { return llvm::BasicBlock::Create(Context, "", GetInsertBlock()->getParent()); };
  llvm::BasicBlock* rare = new_block();
  llvm::BasicBlock* usual = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(condition, rare, usual, llvm::MDBuilder(Context).createUnlikelyBranchWeights());
  for (const auto& [block, emit] : {std::pair(rare, &body), std::pair(usual, &otherwise)}) {
    SetInsertPoint(block);
    if (*emit) (*emit)();
    CreateBr(after);
  }
  SetInsertPoint(after);
}

Value* CodeBuilder::variable(llvm::Type* type) {
  llvm::BasicBlock& entry = GetInsertBlock()->getParent()->getEntryBlock();
  llvm::AllocaInst* slot = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  slot->setAlignment(llvm::Align(machine_.vector_bytes));
  return slot;
}

Value* CodeBuilder::spread(Value* value, int lanes) {
  return lanes_of(value) == lanes ? value : CreateVectorSplat(lanes, value);
}

Value* CodeBuilder::lane(Value* value, int k) {
  return value->getType()->isVectorTy() ? CreateExtractElement(value, k) : value;
}

Value* CodeBuilder::lane_numbers(llvm::Type* element, int lanes) {
  return llvm::ConstantVector::get(
      transformed(count_to(lanes), [&](int k) { return llvm::ConstantInt::get(element, k); }));
}

Value* CodeBuilder::pick(Value* value, int count, int first, int step) {
  if (count == 1) return lane(value, first);
  const int available = lanes_of(value);
  if (available == 1) return spread(value, count);
  if (count == available && first == 0 && step == 1) return value;
  return CreateShuffleVector(value, transformed(count_to(count), [&](int k) {
                               const int source = first + k * step;
                               return source >= 0 && source < available ? source : llvm::PoisonMaskElem;
                             }));
}

Value* CodeBuilder::concatenate(std::vector<Value*> vectors) {
  const int total = length(vectors) * lanes_of(vectors[0]);
  while (vectors.size() > 1) {
    if (vectors.size() % 2 != 0) vectors.push_back(llvm::PoisonValue::get(vectors[0]->getType()));
    for (size_t k = 0; k < vectors.size() / 2; ++k) {
      vectors[k] = CreateShuffleVector(vectors[2 * k], vectors[2 * k + 1], count_to(2 * lanes_of(vectors[2 * k])));
    }
    vectors.resize(vectors.size() / 2);
  }
  return pick(vectors[0], total);
}

std::pair<Value*, Value*> CodeBuilder::swap_blocks(Value* a, Value* b, int block) {
  const int size = lanes_of(a);
  const auto from = [&](int first) {
    const auto source_of = [&](int k) { return ((k & block) == 0 ? 0 : size) + (k & ~block) + first; };
    return CreateShuffleVector(a, b, transformed(count_to(size), source_of));
  };
  return {from(0), from(block)};
}

std::vector<Value*> CodeBuilder::transpose(std::vector<Value*> rows, int side) {
  const int size = length(rows);
  // Vector units move whole 16-byte parts, or interleave elements within them, in one step.
  const int part = std::min(side, 128 / static_cast<int>(rows[0]->getType()->getScalarSizeInBits()));
  const auto interleave = [&](Value* a, Value* b, int first) {
    const auto source_of = [&](int k) { return k % 2 * size + k / part * part + k % part / 2 + first; };
    return CreateShuffleVector(a, b, transformed(count_to(size), source_of));
  };
  for (int distance = side / 2; distance >= 1; distance /= 2) {
    for (int row = 0; row < size; ++row) {
      if ((row & distance) != 0) continue;
      Value*& a = rows[row];
      Value*& b = rows[row + distance];
      std::tie(a, b) =
          distance >= part ? swap_blocks(a, b, distance) : std::pair{interleave(a, b, 0), interleave(a, b, part / 2)};
    }
  }
  return rows;
}

Value* CodeBuilder::mask_of_first(Value* count, int lanes) {
  Value* limit = spread(CreateTrunc(count, getInt32Ty()), lanes);
  return CreateICmpSLT(lane_numbers(getInt32Ty(), lanes), limit);
}

Lanes CodeBuilder::first_lanes(Value* count, int lanes) {
  if (const auto* fixed = llvm::dyn_cast<llvm::ConstantInt>(count))
    return {lanes, static_cast<int>(fixed->getSExtValue())};
  return {lanes, lanes, mask_of_first(count, lanes)};
}

Value* CodeBuilder::where_active(const Lanes& lanes, Value* value, Value* other) {
  if (lanes.is_full()) return value;
  if (lanes.mask != nullptr) return CreateSelect(lanes.mask, value, other);
  return CreateShuffleVector(
      value, other, transformed(count_to(lanes.count), [&](int k) { return k < lanes.active ? k : lanes.count + k; }));
}

Value* CodeBuilder::element_address(Value* base, DType dtype, Value* offset) {
  return CreateGEP(memory_type_of(dtype), base, offset);
}

Value* CodeBuilder::mask_for(DType dtype, const Lanes& lanes) {
  if (lanes.is_full() || lanes.mask != nullptr || !masks_odd_parts) return lanes.mask;
  if (std::popcount<unsigned>(lanes.active * byte_size(dtype) % machine_.vector_bytes) <= 1) return nullptr;
  return mask_of_first(getInt32(lanes.active), lanes.count);
}

Value* CodeBuilder::load(DType dtype, Value* address, const Lanes& lanes) {
  const llvm::Align alignment(byte_size(dtype));
  llvm::Type* type = memory_type_of(dtype, lanes.count);
  Value* zeros = llvm::Constant::getNullValue(type);
  Value* bits = nullptr;
  if (Value* mask = mask_for(dtype, lanes)) {
    bits = CreateMaskedLoad(type, address, alignment, mask, zeros);
  } else {
    // Zeros keep the inactive lanes defined, and free of slow subnormals.
    bits = where_active(
        lanes, pick(CreateAlignedLoad(memory_type_of(dtype, lanes.active), address, alignment), lanes.count), zeros);
  }
  return dtype == DType::boolean ? CreateICmpNE(bits, zeros) : bits;
}

void CodeBuilder::store(DType dtype, Value* value, Value* address, const Lanes& lanes) {
  const llvm::Align alignment(byte_size(dtype));
  Value* bits = spread(value, lanes.count);
  if (dtype == DType::boolean) bits = CreateZExt(bits, memory_type_of(dtype, lanes.count));
  if (Value* mask = mask_for(dtype, lanes)) {
    CreateMaskedStore(bits, address, alignment, mask);
  } else {
    CreateAlignedStore(pick(bits, lanes.active), address, alignment);
  }
}

Value* CodeBuilder::if_at_line(Value* condition, Value* address) {
  return CreateAnd(condition, CreateIsNull(CreateAnd(CreateBitOrPointerCast(address, getInt64Ty()), cache_line - 1)));
}

void CodeBuilder::stream_if(Value* condition, DType dtype, Value* vector, Value* address) {
  const int lanes = lanes_of(vector);
  const auto streamed = [&] {
    store(dtype, vector, address, Lanes::all(lanes));
    auto& instruction = llvm::cast<llvm::StoreInst>(GetInsertBlock()->back());
    instruction.setAlignment(llvm::Align(std::min(lanes * byte_size(dtype), machine_.vector_bytes)));
    instruction.setMetadata(llvm::LLVMContext::MD_nontemporal,
                            llvm::MDNode::get(Context, llvm::ConstantAsMetadata::get(getInt32(1))));
  };
  if_unlikely(CreateNot(condition), [&] { store(dtype, vector, address, Lanes::all(lanes)); }, streamed);
}

}  // namespace axfuse::cpu
