#include "target/cuda/nvrtc.h"

#include <fmt/ranges.h>

#include <memory>

#include "ir/support.h"
#include "target/shared_library.h"

namespace axfuse::cuda {

Nvrtc::Nvrtc(const std::string& library, int architecture)
    // Without `fmad`, each operator rounds its own result. `minimal` halves the time for a short kernel.
    : options_{fmt::format("--gpu-architecture=sm_{}", architecture), "--std=c++17", "--fmad=false", "--minimal",
               "--disable-warnings"} {
  const SharedLibrary nvrtc(library);
  nvrtc.find(create_, "nvrtcCreateProgram");
  nvrtc.find(compile_, "nvrtcCompileProgram");
  nvrtc.find(code_size_, "nvrtcGetCUBINSize");
  nvrtc.find(code_, "nvrtcGetCUBIN");
  nvrtc.find(log_size_, "nvrtcGetProgramLogSize");
  nvrtc.find(log_, "nvrtcGetProgramLog");
  nvrtc.find(destroy_, "nvrtcDestroyProgram");
  int (*version)(int*, int*) = nullptr;
  nvrtc.find(version, "nvrtcVersion");
  int major = 0;
  int minor = 0;
  version(&major, &minor);
  description_ = fmt::format("NVRTC {}.{} {}\n", major, minor, fmt::join(options_, " "));
}

std::string Nvrtc::compile(const std::string& source) const {
  Program program = nullptr;
  if (create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) != 0) throw std::bad_alloc();
  const std::unique_ptr<Program, decltype(destroy_)> scope(&program, destroy_);
  const auto fetch = [&](auto size_of, auto copy) {
    size_t size = 0;
    size_of(program, &size);
    std::string bytes(size, '\0');
    copy(program, bytes.data());
    return bytes;
  };
  const auto options = transformed(options_, [](const std::string& option) { return option.c_str(); });
  if (compile_(program, length(options), options.data()) != 0)
    fail("NVRTC refused a kernel: {}", fetch(log_size_, log_).c_str());
  return fetch(code_size_, code_);
}

}  // namespace axfuse::cuda
