#pragma once

#include <string>

namespace axfuse::trace {

/// The C++ declaration behind a symbol. Any other name, or one past the limits on length, comes back as it is.
[[nodiscard]] std::string demangled(const std::string& name);

}  // namespace axfuse::trace
