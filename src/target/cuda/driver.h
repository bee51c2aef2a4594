#pragma once

#include <cstdint>
#include <string>

namespace axfuse::cuda {

/// The CUDA driver, for one device. Threads may share it. A failure throws `std::runtime_error`.
class Driver {
 public:
  using Function = struct OpaqueFunction*;

  Driver(const std::string& library, int device);

  /// The code stays loaded, since streams and CUDA graphs may hold its launches for any time.
  [[nodiscard]] Function load(const std::string& code, const std::string& name) const;
  void launch(Function function, unsigned width, unsigned height, unsigned threads, void* parameter,
              void* stream) const;

 private:
  void check(int result) const;
  void enter() const;

  int (*error_text_)(int, const char**) = nullptr;
  int (*current_context_)(void**) = nullptr;
  int (*set_context_)(void*) = nullptr;
  int (*load_module_)(void**, const void*) = nullptr;
  int (*find_function_)(Function*, void*, const char*) = nullptr;
  int (*launch_)(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                 void**) = nullptr;
  void* context_ = nullptr;
};

}  // namespace axfuse::cuda
