#include "target/cpu/object_compiler.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Pass.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Target/TargetMachine.h>

#include "target/cpu/emit.h"
#include "target/cpu/llvm_error.h"

namespace axfuse::cpu {

namespace {

/// Past this many multiply-adds, the processor no longer sees from one vector's formula to the next one's.
constexpr int long_formula_steps = 14;

/// LLVM's scheduler saves registers by finishing one vector before it starts the next. Without it they take turns.
class Passes final : public llvm::legacy::PassManager {
 public:
  explicit Passes(bool reorders) : reorders_(reorders) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    if (reorders_ || pass->getPassID() != &llvm::MachineSchedulerID) PassManager::add(owned.release());
  }

 private:
  bool reorders_;
};

}  // namespace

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
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream output(object);
  {
    Passes passes(std::ranges::count(nest.code, Op::fma, &Instr::op) < long_formula_steps);
    if (target_->addPassesToEmitFile(passes, output, nullptr, llvm::CodeGenFileType::ObjectFile))
      fail("LLVM cannot write objects for {}", machine_.triple);
    passes.run(module);
  }
  return object.str().str();
}

}  // namespace axfuse::cpu
