#pragma once

#include <dlfcn.h>

#include <optional>
#include <stdexcept>
#include <string>

namespace axfuse {

/// A library that is found at run time, so that one build works with or without it. It stays loaded.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path, int flags = 0) : handle_(dlopen(path.c_str(), RTLD_LAZY | flags)) {
    if (handle_ == nullptr) throw std::runtime_error("axfuse cannot load " + path + ": " + last_error());
  }

  [[nodiscard]] static std::optional<SharedLibrary> if_present(const std::string& path) {
    return dlopen(path.c_str(), RTLD_LAZY) != nullptr ? std::optional(SharedLibrary(path)) : std::nullopt;
  }

  [[nodiscard]] bool has(const std::string& symbol) const { return dlsym(handle_, symbol.c_str()) != nullptr; }

  template <typename Function>
  void find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr) throw std::runtime_error("a library is too old for axfuse: " + last_error());
  }

 private:
  static std::string last_error() {
    const char* error = dlerror();
    return error == nullptr ? "it is not part of this process" : error;
  }

  void* handle_;
};

}  // namespace axfuse
