// Stands in for NVRTC and the CUDA driver. It compiles a kernel's source for the CPU, and runs each block's threads as
// fibers that change only at barriers and shuffles.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <random>
#include <sstream>
#include <vector>

#include "builtins.h"

namespace {

namespace context = boost::context;
namespace fs = std::filesystem;

using Entry = void (*)(const void* parameter);

constexpr int success = 0;
constexpr int failed_assertion = 710;
constexpr unsigned warp = 32;

/// Threads that wait for each other.
struct Barrier {
  unsigned arrived = 0;
  unsigned round = 0;
  /// A thread may pass the next value before the others have read the last.
  std::array<std::array<unsigned long long, warp>, 2> values{};
};

struct Thread {
  context::fiber fiber;
  const Barrier* waits_at = nullptr;
  unsigned round = 0;
};

struct Device {
  std::mutex busy;
  std::vector<Thread> threads;
  std::vector<Barrier> warps;
  Barrier block;
  context::fiber scheduler;
  context::pooled_fixedsize_stack stacks{size_t{128} << 10};
  bool failed = false;
  Machine machine{
      {}, {}, [] { device().wait(device().block, device().threads.size()); }, exchange, [] { device().failed = true; }};

  static Device& device() {
    static Device one;
    return one;
  }

  void wait(Barrier& barrier, size_t members) {
    Thread& self = threads[machine.thread.x];
    self.waits_at = &barrier;
    self.round = barrier.round;
    if (++barrier.arrived == members) barrier = {0, barrier.round + 1, barrier.values};
    scheduler = std::move(scheduler).resume();
  }

  static const unsigned long long* exchange(unsigned long long value) {
    Device& self = device();
    Barrier& own = self.warps[self.machine.thread.x / warp];
    auto& values = own.values[own.round % 2];
    values[self.machine.thread.x % warp] = value;
    self.wait(own, warp);
    return values.data();
  }

  /// Runs one warp as far as it can go. Returns whether anything ran.
  bool advance(unsigned first, unsigned order) {
    bool ran = false;
    for (unsigned idle = 0, turn = 0; idle < warp; ++turn, ++idle) {
      machine.thread.x = first + (turn ^ order) % warp;
      Thread& thread = threads[machine.thread.x];
      if (!thread.fiber || (thread.waits_at != nullptr && thread.waits_at->round == thread.round)) continue;
      thread.fiber = std::move(thread.fiber).resume();
      ran = true;
      idle = -1;
    }
    return ran;
  }

  /// The order of threads changes with `order`, so that a missing barrier shows.
  void run_block(Entry entry, const void* parameter, unsigned order) {
    for (Thread& thread : threads) {
      thread = {{std::allocator_arg, stacks, [=, this](context::fiber&& caller) {
                   scheduler = std::move(caller);
                   entry(parameter);
                   return std::move(scheduler);
                 }}};
    }
    for (bool ran = true; std::exchange(ran, false);) {
      for (unsigned k = 0; k < warps.size(); ++k) ran |= advance((k ^ order) % warps.size() * warp, order);
    }
    if (std::ranges::any_of(threads, [](const Thread& thread) { return static_cast<bool>(thread.fiber); })) {
      std::fputs("emulated threads wait at a barrier that others never reach\n", stderr);
      std::abort();
    }
  }
};

struct Program {
  std::string source, code, log;
};

std::string contents(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

fs::path new_path() {
  return fs::temp_directory_path() /
         ("axfuse-emulated-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()()));
}

int copy_out(const std::string& bytes, char* into) {
  std::ranges::copy(bytes, into);
  return success;
}

template <typename Value>
int give(Value* into, std::type_identity_t<Value> value) {
  *into = value;
  return success;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvrtcVersion(int* major, int* minor) { return give(major, 0) + give(minor, 0); }
int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char* const*,
                       const char* const*) {
  return give(program, new Program{source});
}
int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return success;
}
int nvrtcGetCUBINSize(Program* program, size_t* size) { return give(size, program->code.size()); }
int nvrtcGetCUBIN(Program* program, char* code) { return copy_out(program->code, code); }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return give(size, program->log.size()); }
int nvrtcGetProgramLog(Program* program, char* log) { return copy_out(program->log, log); }

/// The "machine code" is a library's length as a line of text, and then the library.
int nvrtcCompileProgram(Program* program, int, const char* const*) {
  const fs::path folder = new_path();
  fs::create_directory(folder);
  const std::string& source = program->source;
  const size_t name = source.rfind(") autofused_") + 2;
  std::ofstream(folder / "kernel.cpp") << source << "extern \"C\" void entry(const Given* given) { "
                                       << source.substr(name, source.find('(', name) - name) << "(*given); }\n";
  // A pack at a wrong address would fault on the device, so it traps here.
  const std::string command =
      "cd '" + folder.string() +
      "' && '" EMULATOR_COMPILER
      "' -std=c++20 -w -shared -fPIC -pipe -ffp-contract=off -fno-strict-aliasing "
      "-fsanitize=alignment -fsanitize-undefined-trap-on-error -DEMULATED_KERNEL -include '" EMULATOR_BUILTINS
      "' kernel.cpp -o kernel.so -lm 2>log";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  const std::string library = contents(folder / "kernel.so");
  program->code = std::to_string(library.size()) + "\n" + library;
  program->log = contents(folder / "log");
  fs::remove_all(folder);
  return status;
}

int cuInit(unsigned) { return success; }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDevicePrimaryCtxRetain(void** context, int) { return give(context, &Device::device()); }
int cuCtxGetCurrent(void** context) { return give(context, &Device::device()); }
int cuCtxSetCurrent(void*) { return success; }
int cuGetErrorString(int error, const char** text) {
  return give(text,
              error == failed_assertion ? "device-side assert triggered" : "the emulated kernel cannot be loaded");
}

int cuModuleLoadData(void** module, const char* code) {
  char* library = nullptr;
  const long size = std::strtol(code, &library, 10);
  const fs::path path = new_path();
  std::ofstream(path, std::ios::binary).write(library + 1, size);
  *module = dlopen(path.c_str(), RTLD_NOW);
  fs::remove(path);
  return *module == nullptr ? 1 : success;
}

int cuModuleGetFunction(void** function, void* module, const char*) {
  *static_cast<Machine**>(dlsym(module, "machine")) = &Device::device().machine;
  return give(function, module);
}

/// Unlike a real launch this waits for the kernel, reports a failure at once, and recovers from it.
int cuLaunchKernel(void* module, unsigned width, unsigned height, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, void*, void** parameters, void**) {
  Device& device = Device::device();
  const std::scoped_lock lock(device.busy);
  const auto entry = reinterpret_cast<Entry>(dlsym(module, "entry"));
  device.threads.resize(threads);
  device.warps.resize(threads / warp);
  for (unsigned k = width * height; k-- > 0;) {
    device.machine.block = {k % width, k / width};
    device.run_block(entry, parameters[0], (k + width) % 2 == 0 ? ~0U : 0);
  }
  if (!std::exchange(device.failed, false)) return success;
  *static_cast<int*>(dlsym(module, "failure_reported")) = 0;
  std::fflush(stdout);
  return failed_assertion;
}
}
#pragma GCC visibility pop
