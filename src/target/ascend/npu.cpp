#include "target/ascend/npu.h"

#include <atomic>
#include <fstream>
#include <map>
#include <mutex>
#include <system_error>

#include "target/ascend/emit.h"

namespace axfuse::ascend {
namespace {

/// The loader wants a file, which nobody else may be able to replace.
SharedLibrary open_library(const std::string& name, const std::string& bytes) {
  std::string folder = std::filesystem::temp_directory_path() / "axfuse-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::system_error(errno, std::generic_category(), folder);
  const std::unique_ptr<std::string, void (*)(std::string*)> remover(
      &folder, [](std::string* path) { std::filesystem::remove_all(*path); });
  const std::string path = folder + "/" + name + ".so";
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush))
    throw std::system_error(errno, std::generic_category(), path);
  return SharedLibrary(path);
}

}  // namespace

struct Npu::State {
  Settings settings;
  ObjectCache cache;
  std::atomic<int64_t> compiled = 0;
  std::mutex mutex;
  std::map<std::string, SharedLibrary> libraries;
};

Npu::Npu(Settings settings, ObjectCache cache) : state_(new State{std::move(settings), std::move(cache)}) {}

const Settings& Npu::settings() const { return state_->settings; }
int64_t Npu::compiled_count() const { return state_->compiled; }

SharedLibrary Npu::load(const std::string& source) const {
  State& state = *state_;
  const std::string key = ObjectCache::key_of(state.settings.toolchain + std::string(prelude()) + source);
  {
    const std::scoped_lock lock(state.mutex);
    if (const auto found = state.libraries.find(key); found != state.libraries.end()) return found->second;
  }
  std::optional<std::string> bytes = state.cache.read(key);
  if (!bytes) {
    bytes = state.settings.build(source);
    ++state.compiled;
    state.cache.write(key, *bytes);
    state.cache.prune();
  }
  const SharedLibrary library = open_library(key, *bytes);
  const std::scoped_lock lock(state.mutex);
  return state.libraries.try_emplace(key, library).first->second;
}

}  // namespace axfuse::ascend
