#pragma once

#include <memory>
#include <string>

#include "target/cpu/loop_plan.h"

namespace llvm {
class TargetMachine;
}

namespace axfuse::cpu {

/// Turns functions into object files. One thread uses it at a time.
class ObjectCompiler {
 public:
  explicit ObjectCompiler(const Machine& machine);
  ObjectCompiler(const ObjectCompiler&) = delete;
  ObjectCompiler& operator=(const ObjectCompiler&) = delete;
  ~ObjectCompiler();

  [[nodiscard]] std::string compile(const std::string& name, const Nest& nest, const LoopPlan& plan);

 private:
  Machine machine_;
  std::unique_ptr<llvm::TargetMachine> target_;
};

}  // namespace axfuse::cpu
