#include "target/cpu/math_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>

namespace axfuse::cpu {

namespace {

/// glibc's vector math library, which has most of C's functions for whole vectors. It is opened globally, so that the
/// JIT finds its functions as it finds the rest of the process's.
void* vector_math_library() {
  static void* const library = dlopen("libmvec.so.1", RTLD_LAZY | RTLD_GLOBAL);
  return library;
}

}  // namespace

std::string vector_math_version() { return vector_math_library() == nullptr ? "none" : gnu_get_libc_version(); }

std::string vector_math_function(const std::string& scalar_name, int arity, int lanes, const Machine& machine) {
  void* const library = vector_math_library();
  // The vector function ABI names the instruction set by a letter.
  const char x86_letter = machine.vector_bytes == 64 ? 'e' : (machine.vector_bytes == 32 ? 'd' : 'b');
  const char letter = machine.triple.starts_with("x86") ? x86_letter : 'n';
  const std::string name = fmt::format("_ZGV{}N{}{}_{}", letter, lanes, std::string(arity, 'v'), scalar_name);
  return library != nullptr && dlsym(library, name.c_str()) != nullptr ? name : "";
}

}  // namespace axfuse::cpu
