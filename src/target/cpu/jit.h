#pragma once

#include <memory>
#include <vector>

#include "fuse/nest.h"
#include "ir/launch.h"
#include "target/cpu/machine.h"
#include "target/object_cache.h"

namespace axfuse::cpu {

struct LoadedFunction {
  NestFunction function = nullptr;
  std::shared_ptr<const void> code;  ///< the function is unloaded when the last of these goes
};

/// Compiles functions and loads them into this process. It may be shared by threads, and outlived by its code.
class Jit {
 public:
  explicit Jit(Machine machine = Machine::host(), ObjectCache cache = ObjectCache());

  [[nodiscard]] const Machine& machine() const;

  /// Equal functions are compiled once for as long as one is loaded, and different ones side by side.
  [[nodiscard]] std::vector<LoadedFunction> load(const std::vector<Nest>& functions);

  /// How many functions have been compiled, and how many are loaded now.
  [[nodiscard]] int64_t compiled_count() const;
  [[nodiscard]] int64_t loaded_count() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace axfuse::cpu
