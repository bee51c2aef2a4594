#include "target/cuda/gpu.h"

#include <map>
#include <mutex>

#include "ir/support.h"
#include "target/cuda/nvrtc.h"
#include "target/in_parallel.h"

namespace axfuse::cuda {

struct Gpu::State {
  struct Binary {
    std::string code;  ///< until it is loaded
    Driver::Function function = nullptr;
  };

  Settings settings;
  ObjectCache cache;
  Nvrtc nvrtc{settings.nvrtc, settings.architecture};
  std::once_flag opened;
  std::unique_ptr<Driver> driver;
  std::atomic<int64_t> compiled = 0;
  std::mutex mutex;
  std::map<std::string, Binary> binaries;

  [[nodiscard]] std::string key_of(const std::string& source) const {
    return ObjectCache::key_of(nvrtc.description() + source);
  }
};

Gpu::Gpu(Settings settings, ObjectCache cache) : state_(new State{std::move(settings), std::move(cache)}) {}

const Settings& Gpu::settings() const { return state_->settings; }
int64_t Gpu::compiled_count() const { return state_->compiled; }

const Driver& Gpu::driver() const {
  std::call_once(state_->opened,
                 [&] { state_->driver = std::make_unique<Driver>(settings().driver, settings().device); });
  return *state_->driver;
}

void Gpu::prepare(const std::vector<std::string>& sources) const {
  State& state = *state_;
  const auto add = [&](const std::string& key, std::string code) {
    const std::scoped_lock lock(state.mutex);
    state.binaries.try_emplace(key, State::Binary{std::move(code)});
  };
  std::map<std::string, const std::string*> by_key;
  for (const std::string& source : sources) by_key.emplace(state.key_of(source), &source);
  {
    const std::scoped_lock lock(state.mutex);
    std::erase_if(by_key, [&](const auto& entry) { return state.binaries.contains(entry.first); });
  }
  std::vector<std::string> missing;
  for (const auto& [key, source] : by_key) {
    std::optional<std::string> code = state.cache.read(key);
    code ? add(key, std::move(*code)) : missing.push_back(key);
  }
  in_parallel(missing.size(), [&] {
    return [&](size_t job) {
      std::string code = state.nvrtc.compile(*by_key.at(missing[job]));
      state.cache.write(missing[job], code);
      add(missing[job], std::move(code));
      ++state.compiled;
    };
  });
  if (!missing.empty()) state.cache.prune();
}

Driver::Function Gpu::load(const std::string& source, const std::string& name) const {
  prepare({source});
  const std::scoped_lock lock(state_->mutex);
  State::Binary& binary = state_->binaries.at(state_->key_of(source));
  if (binary.function == nullptr) binary = {{}, driver().load(binary.code, name)};
  return binary.function;
}

}  // namespace axfuse::cuda
