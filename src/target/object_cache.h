#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace axfuse {

/// Object files on disk, shared by the user's processes. Whatever goes wrong with it costs a recompile and nothing
/// else.
class ObjectCache {
 public:
  /// An empty path, or a folder that others can write to, gives a cache that stores nothing.
  explicit ObjectCache(const std::filesystem::path& folder = {}, uint64_t byte_limit = uint64_t{256} << 20);

  /// A name that stands for `description`.
  [[nodiscard]] static std::string key_of(const std::string& description);

  [[nodiscard]] std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& object) const;
  /// Removes the entries that were used least recently, down to the limit.
  void prune() const;

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& key) const;

  std::filesystem::path folder_;
  uint64_t byte_limit_;
};

}  // namespace axfuse
