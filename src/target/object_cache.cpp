#include "target/object_cache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <unistd.h>

#include <fstream>

namespace axfuse {

namespace fs = llvm::sys::fs;

ObjectCache::ObjectCache(const std::filesystem::path& folder, uint64_t byte_limit) : byte_limit_(byte_limit) {
  // Entries are run as code, so nobody else may be able to plant one.
  fs::file_status status;
  if (folder.empty() || fs::create_directories(folder.string(), true, fs::owner_all) ||
      fs::status(folder.string(), status))
    return;
  if (status.getUser() == geteuid() && (status.permissions() & (fs::group_write | fs::others_write)) == 0)
    folder_ = folder;
}

std::string ObjectCache::key_of(const std::string& description) {
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(description)), true);
}

// LLVM's pruner only touches files with this prefix.
std::filesystem::path ObjectCache::path_of(const std::string& key) const { return folder_ / ("llvmcache-" + key); }

// An entry is a checksum of its key and object, and then the object.
std::optional<std::string> ObjectCache::read(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const auto file = llvm::MemoryBuffer::getFile(path_of(key).string(), false, false, true);
  if (!file) return std::nullopt;
  std::string object = (*file)->getBuffer().substr(key.size()).str();
  return (*file)->getBuffer().starts_with(key_of(key + object)) ? std::optional(std::move(object)) : std::nullopt;
}

void ObjectCache::write(const std::string& key, const std::string& object) const {
  if (folder_.empty()) return;
  llvm::SmallString<128> draft;
  fs::createUniquePath(path_of(key).string() + "-%%%%%%%%", draft, false);
  std::ofstream file(draft.c_str(), std::ios::binary);
  file << key_of(key + object) << object;
  file.close();
  if (!file || fs::rename(draft, path_of(key).string())) std::ignore = fs::remove(draft);
}

void ObjectCache::prune() const {
  if (folder_.empty()) return;
  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::minutes(1);
  policy.Expiration = std::chrono::days(60);
  policy.MaxSizePercentageOfAvailableSpace = 100;
  policy.MaxSizeBytes = byte_limit_;
  policy.MaxSizeFiles = 50'000;
  llvm::pruneCache(folder_.string(), policy);
}

}  // namespace axfuse
