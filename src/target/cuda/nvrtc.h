#pragma once

#include <string>
#include <vector>

namespace axfuse::cuda {

/// NVIDIA's run-time compiler, set up for one architecture. Threads may share it.
class Nvrtc {
 public:
  /// `architecture` is the compute capability times ten.
  Nvrtc(const std::string& library, int architecture);

  /// The machine code.
  [[nodiscard]] std::string compile(const std::string& source) const;
  /// All that decides the code besides its source.
  [[nodiscard]] const std::string& description() const { return description_; }

 private:
  using Program = struct OpaqueProgram*;

  int (*create_)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*compile_)(Program, int, const char* const*) = nullptr;
  int (*code_size_)(Program, size_t*) = nullptr;
  int (*code_)(Program, char*) = nullptr;
  int (*log_size_)(Program, size_t*) = nullptr;
  int (*log_)(Program, char*) = nullptr;
  int (*destroy_)(Program*) = nullptr;
  std::vector<std::string> options_;
  std::string description_;
};

}  // namespace axfuse::cuda
