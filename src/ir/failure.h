#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "ir/size.h"

namespace axfuse {

/// Which exception eager PyTorch raises for the same mistake.
enum class ErrorKind : uint8_t { runtime, index };

/// What to tell the user when a run-time check fails. In the message, `{value}` is filled in, and then
/// `{bound}` if it follows.
struct Failure {
  ErrorKind kind = ErrorKind::runtime;
  std::string message;
  Size bound;
};

/// A mistake in the user's program or data, found while it runs.
class UserError : public std::runtime_error {
 public:
  UserError(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace axfuse
