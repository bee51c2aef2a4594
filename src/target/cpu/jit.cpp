#include "target/cpu/jit.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>

#include <atomic>
#include <map>
#include <mutex>

#include "source_hash.h"
#include "target/cpu/llvm_error.h"
#include "target/cpu/math_library.h"
#include "target/cpu/object_compiler.h"
#include "target/in_parallel.h"

namespace axfuse::cpu {
namespace {

struct Job {
  const Nest* nest;
  LoopPlan plan;
  std::string key;
  std::string object;
};

constexpr const char* entry_name = "nest";

void compile_all(const std::vector<Job*>& jobs, const Machine& machine, const ObjectCache& cache) {
  in_parallel(jobs.size(), [&] {
    return [&, compiler = std::make_unique<ObjectCompiler>(machine)](size_t k) {
      Job& job = *jobs[k];
      job.object = compiler->compile(entry_name + job.key, *job.nest, job.plan);
      cache.write(job.key, job.object);
    };
  });
}

}  // namespace

struct Jit::State : std::enable_shared_from_this<State> {
  struct Code {
    llvm::orc::ResourceTrackerSP resources;
    NestFunction function = nullptr;
    int64_t users = 0;
  };

  Machine machine;
  ObjectCache cache;
  std::unique_ptr<llvm::orc::LLJIT> linker;
  std::atomic<int64_t> compiled = 0;
  std::mutex mutex;
  std::map<std::string, Code> loaded;

  /// Adds a user to a loaded function, loading `object` first if there is one.
  std::optional<LoadedFunction> acquire(const std::string& key, const std::string& object = {}) {
    const std::scoped_lock lock(mutex);
    auto entry = loaded.find(key);
    if (entry == loaded.end()) {
      if (object.empty()) return std::nullopt;
      Code code{linker->getMainJITDylib().createResourceTracker()};
      expect(linker->addObjectFile(code.resources, llvm::MemoryBuffer::getMemBufferCopy(object)));
      code.function = expect(linker->lookup(entry_name + key)).toPtr<NestFunction>();
      entry = loaded.emplace(key, std::move(code)).first;
    }
    ++entry->second.users;
    const auto release = [self = shared_from_this(), entry](const void*) {
      const std::scoped_lock releasing(self->mutex);
      if (--entry->second.users > 0) return;
      llvm::consumeError(entry->second.resources->remove());
      self->loaded.erase(entry);
    };
    return LoadedFunction{entry->second.function, std::shared_ptr<const void>(nullptr, release)};
  }
};

Jit::Jit(Machine machine, ObjectCache cache) : state_(std::make_shared<State>()) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  state_->machine = std::move(machine);
  state_->cache = std::move(cache);
  state_->linker = expect(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create());
}

const Machine& Jit::machine() const { return state_->machine; }
int64_t Jit::compiled_count() const { return state_->compiled; }

int64_t Jit::loaded_count() const {
  const std::scoped_lock lock(state_->mutex);
  return length(state_->loaded);
}

std::vector<LoadedFunction> Jit::load(const std::vector<Nest>& functions) {
  const Machine& machine = state_->machine;
  const std::string context = fmt::format("{} {} {} {} {} {}\n", AXFUSE_SOURCE_HASH, LLVM_VERSION_STRING,
                                          machine.triple, machine.name, machine.features, vector_math_version());
  std::vector<std::string> keys;
  std::map<std::string, LoadedFunction> ready;
  std::map<std::string, Job> jobs;
  for (const Nest& nest : functions) {
    LoopPlan plan = plan_loops(nest, machine);
    const std::string& key = keys.emplace_back(ObjectCache::key_of(context + plan.text() + "\n" + text(nest)));
    if (ready.contains(key) || jobs.contains(key)) continue;
    if (std::optional<LoadedFunction> loaded = state_->acquire(key)) {
      ready.emplace(key, std::move(*loaded));
    } else {
      jobs.emplace(key, Job{&nest, std::move(plan), key, state_->cache.read(key).value_or("")});
    }
  }
  std::vector<Job*> missing;
  for (auto& [key, job] : jobs) {
    if (job.object.empty()) missing.push_back(&job);
  }
  compile_all(missing, machine, state_->cache);
  state_->compiled += length(missing);
  if (!missing.empty()) state_->cache.prune();
  for (const auto& [key, job] : jobs) ready.emplace(key, state_->acquire(key, job.object).value());
  return transformed(keys, [&](const std::string& key) { return ready.at(key); });
}

}  // namespace axfuse::cpu
