#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace axfuse::trace {

/// A fault in a trace. The message is one line, and `load` puts the file's name in front of it.
class TraceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file that is no trace at all, as opposed to a damaged one. A folder may hold such files.
class ForeignFile : public TraceError {
 public:
  using TraceError::TraceError;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> cause, Args&&... args) {
  throw TraceError(fmt::format(cause, std::forward<Args>(args)...));
}

}  // namespace axfuse::trace
