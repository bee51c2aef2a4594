#pragma once

#include <memory>
#include <string>

#include "target/cpu/loop_plan.h"

namespace llvm {
class Module;
}

namespace axfuse::cpu {

/// Adds a `NestFunction` called `name` to the module, in explicit vector instructions.
void emit_function(llvm::Module& module, const std::string& name, const Nest& nest, const LoopPlan& plan,
                   const Machine& machine);

}  // namespace axfuse::cpu
