#pragma once

#include <string>

#include "target/cpu/machine.h"

namespace axfuse::cpu {

/// glibc's vector math library, which has most of C's functions for whole vectors.
inline constexpr const char* vector_math_library = "libmvec.so.1";

/// The name of the function that applies C's `scalar_name` to `lanes` values at once, or empty if there is none here.
[[nodiscard]] std::string vector_math_function(const std::string& scalar_name, int arity, int lanes,
                                               const Machine& machine);

}  // namespace axfuse::cpu
