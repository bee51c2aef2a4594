#include "target/cpu/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/Threading.h>

#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "target/cpu/llvm_error.h"
#include "target/cpu/object_compiler.h"

namespace axfuse::cpu {
namespace {

struct Job {
  const Nest* nest;
  LoopPlan plan;
  std::string key;
  std::string name;
  std::string object;
};

void compile_all(std::vector<Job>& jobs, const Machine& machine) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    ObjectCompiler compiler(machine);
    for (size_t k = next++; k < jobs.size(); k = next++)
      jobs[k].object = compiler.compile(jobs[k].name, *jobs[k].nest, jobs[k].plan);
  };
  // Threads that end with the call leave nothing behind for a `fork` to lose.
  std::vector<std::future<void>> helpers;
  const size_t threads = std::min<size_t>(jobs.size(), llvm::hardware_concurrency().compute_thread_count());
  while (helpers.size() + 1 < threads) helpers.push_back(std::async(std::launch::async, work));
  if (threads > 0) work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace

struct Jit::State {
  Machine machine;
  std::unique_ptr<llvm::orc::LLJIT> linker;
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<const Code>> loaded;
  std::atomic<int64_t> compiled = 0;
};

struct Jit::Code {
  std::shared_ptr<State> state;
  std::string key;
  llvm::orc::ResourceTrackerSP resources;
  NestFunction function = nullptr;

  Code(std::shared_ptr<State> owner, const Job& job)
      : state(std::move(owner)), key(job.key), resources(state->linker->getMainJITDylib().createResourceTracker()) {
    expect(state->linker->addObjectFile(resources, llvm::MemoryBuffer::getMemBufferCopy(job.object)));
    function = expect(state->linker->lookup(job.name)).toPtr<NestFunction>();
  }
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;

  ~Code() {
    llvm::consumeError(resources->remove());
    const std::scoped_lock lock(state->mutex);
    if (const auto entry = state->loaded.find(key); entry != state->loaded.end() && entry->second.expired())
      state->loaded.erase(entry);
  }
};

Jit::Jit(Machine machine) : state_(std::make_shared<State>()) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  state_->machine = std::move(machine);
  state_->linker = expect(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create());
}

const Machine& Jit::machine() const { return state_->machine; }
int64_t Jit::compiled_count() const { return state_->compiled; }

int64_t Jit::loaded_count() const {
  const std::scoped_lock lock(state_->mutex);
  return length(state_->loaded);
}

std::vector<LoadedFunction> Jit::load(const std::vector<Nest>& functions) {
  std::vector<std::string> keys;
  std::map<std::string, std::shared_ptr<const Code>> codes;
  std::vector<Job> jobs;
  for (const Nest& nest : functions) {
    LoopPlan plan = plan_loops(nest, state_->machine);
    const std::string& key = keys.emplace_back(plan.text() + "\n" + text(nest));
    const auto [entry, is_new] = codes.try_emplace(key);
    if (!is_new) continue;
    const std::scoped_lock lock(state_->mutex);
    if (const auto known = state_->loaded.find(key); known != state_->loaded.end())
      entry->second = known->second.lock();
    if (!entry->second) jobs.push_back({&nest, std::move(plan), key, fmt::format("nest_{}", state_->compiled++)});
  }
  compile_all(jobs, state_->machine);
  for (const Job& job : jobs) {
    const auto& code = codes[job.key] = std::make_shared<const Code>(state_, job);
    const std::scoped_lock lock(state_->mutex);
    state_->loaded[job.key] = code;
  }
  return transformed(keys, [&](const std::string& key) { return LoadedFunction{codes[key]->function, codes[key]}; });
}

}  // namespace axfuse::cpu
