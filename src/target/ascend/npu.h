#pragma once

#include <functional>
#include <memory>

#include "target/object_cache.h"
#include "target/shared_library.h"

namespace axfuse::ascend {

struct Settings {
  /// Compiles a source that follows the prelude, and returns the bytes of a shared library.
  std::function<std::string(const std::string&)> build;
  std::string toolchain;  ///< says all that the result of `build` depends on
  int blocks = 24;        ///< of two vector cores each
  bool ordered = false;   ///< scatters meet their sources in order
};

/// Compiles kernels for one kind of chip, or for the simulator, and loads them. It may be shared by threads.
class Npu {
 public:
  explicit Npu(Settings settings, ObjectCache cache = ObjectCache());

  [[nodiscard]] const Settings& settings() const;
  /// Compiles the source unless it has been before.
  [[nodiscard]] SharedLibrary load(const std::string& source) const;
  [[nodiscard]] int64_t compiled_count() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace axfuse::ascend
