#pragma once

#include <memory>
#include <vector>

#include "target/cuda/driver.h"
#include "target/object_cache.h"

namespace axfuse::cuda {

struct Settings {
  std::string driver = "libcuda.so.1";  ///< opened at the first launch
  std::string nvrtc;
  int device = 0;
  int architecture = 80;  ///< the compute capability times ten; 80 or more
  bool ordered = false;   ///< scatters combine in a fixed order
};

/// Compiles kernels for one device and loads them. It may be shared by threads.
class Gpu {
 public:
  explicit Gpu(Settings settings, ObjectCache cache = ObjectCache());

  [[nodiscard]] const Settings& settings() const;
  [[nodiscard]] const Driver& driver() const;

  /// Compiles the sources that are new, side by side.
  void prepare(const std::vector<std::string>& sources) const;
  /// The kernel `name` of a source, which is compiled if it has not been.
  [[nodiscard]] Driver::Function load(const std::string& source, const std::string& name) const;

  [[nodiscard]] int64_t compiled_count() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace axfuse::cuda
