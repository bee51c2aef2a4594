#include "target/cpu/object_compiler.h"

#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/MemoryBuffer.h>

#include "target/cpu/emit.h"
#include "target/cpu/llvm_error.h"

namespace axfuse::cpu {

ObjectCompiler::ObjectCompiler(const Machine& machine) : machine_(machine) {
  llvm::orc::JITTargetMachineBuilder builder{llvm::Triple(machine.triple)};
  builder.setCPU(machine.name)
      .setFeatures(machine.features)
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  builder.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Standard;
  target_ = expect(builder.createTargetMachine());
}

ObjectCompiler::~ObjectCompiler() = default;

std::string ObjectCompiler::compile(const std::string& name, const Nest& nest, const LoopPlan& plan) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module(name, context);
  module.setDataLayout(target_->createDataLayout());
  emit_function(module, name, nest, plan, machine_);
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) fail("invalid code: {}\nfor {}\n{}", problems, plan.text(), text(nest));
  return expect(llvm::orc::SimpleCompiler(*target_)(module))->getBuffer().str();
}

}  // namespace axfuse::cpu
