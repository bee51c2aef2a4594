#pragma once

#include <filesystem>
#include <stdexcept>

#include "export/frozen.h"

namespace axfuse {

/// A file that is no saved program, or is damaged, cut short or newer than this release.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Replaces `path` all at once, or throws `std::system_error` and leaves it as it was.
void save(const FrozenGraph& frozen, const std::filesystem::path& path);

/// The graph has been verified. Throws `FormatError`, or `std::system_error` if the file cannot be read.
[[nodiscard]] FrozenGraph load(const std::filesystem::path& path);

}  // namespace axfuse
