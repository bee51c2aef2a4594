#include "trace/demangle.h"

#define HAVE_DECL_BASENAME 1  // or the header declares it again, differently
#include <libiberty/demangle.h>

#include <stdexcept>

namespace axfuse::trace {

// Unlike `__cxa_demangle`, this interface takes the long names of template kernels, and can be stopped: a short name
// that refers back to its own parts can stand for terabytes.
std::string demangled(const std::string& name) {
  constexpr size_t longest_symbol = 4096;
  constexpr size_t longest_declaration = 65536;
  if (!name.starts_with("_Z") || name.size() > longest_symbol) return name;
  const auto collect = [](const char* part, size_t size, void* target) {
    if (static_cast<std::string*>(target)->append(part, size).size() > longest_declaration) {
      throw std::length_error("demangled name");
    }
  };
  try {
    std::string declaration;
    const int options = DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT;
    return cplus_demangle_v3_callback(name.c_str(), options, collect, &declaration) != 0 ? declaration : name;
  } catch (const std::length_error&) {
    return name;
  }
}

}  // namespace axfuse::trace
