#pragma once

#include <optional>
#include <string>

#include "target/shared_library.h"

namespace axfuse::ops {

/// What the installed release of CANN, Ascend's toolkit, can do.
class Cann {
 public:
  /// Before 8.1, CANN does not say its version, which is then empty.
  Cann(const std::string& operator_library, std::string version);

  /// Whether the library has an operator together with its `GetWorkspaceSize` twin.
  [[nodiscard]] bool has(const std::string& function) const;
  /// Within `8.3`, the order is `T5`, `RC1.alpha002`, `RC1`, `RC2`, `0.alpha001`, `0-beta.1`, `0`, `1`.
  [[nodiscard]] bool is_at_least(const std::string& version) const;

 private:
  std::optional<SharedLibrary> library_;
  std::string version_;
};

}  // namespace axfuse::ops
