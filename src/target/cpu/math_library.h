#pragma once

#include <string>

#include "target/cpu/machine.h"

namespace axfuse::cpu {

/// Loads the vector math library if it is there. Code that calls it needs the same version again.
[[nodiscard]] std::string vector_math_version();

/// The name of the function that applies C's `scalar_name` to `lanes` values at once, or empty if there is none here.
[[nodiscard]] std::string vector_math_function(const std::string& scalar_name, int arity, int lanes,
                                               const Machine& machine);

}  // namespace axfuse::cpu
