#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ir/graph.h"
#include "ir/support.h"

namespace axfuse {

/// A callable that is borrowed for the length of a call, so passing it allocates nothing.
class WorkerFunction {
 public:
  template <typename Function>
  WorkerFunction(const Function& function)  // NOLINT(google-explicit-constructor)
      : context_(&function), call_([](const void* f, int worker) { (*static_cast<const Function*>(f))(worker); }) {}
  void operator()(int worker) const { call_(context_, worker); }

 private:
  const void* context_;
  void (*call_)(const void*, int);
};

/// A tensor that the host holds. The spans last until the next call to the host.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::float32;
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;

  [[nodiscard]] int64_t elements() const {
    return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
  }
  /// How many elements lie from its first to its last.
  [[nodiscard]] int64_t span() const {
    int64_t last = 0;
    for (size_t k = 0; k < sizes.size(); ++k) last += (sizes[k] - 1) * strides[k];
    return elements() == 0 ? 0 : last + 1;
  }
};

inline std::vector<int64_t> row_major_strides(std::span<const int64_t> sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (int k = length(sizes) - 1; k > 0; --k) strides[k - 1] = strides[k] * std::max<int64_t>(sizes[k], 1);
  return strides;
}

/// What a running program needs from the framework around it. Objects are named by the graph's node numbers; the host
/// starts out holding the inputs.
class Host {
 public:
  Host() = default;
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  virtual TensorView tensor(NodeId object) = 0;
  virtual int64_t integer(NodeId object) = 0;
  /// Makes the object an uninitialised tensor and returns its memory.
  virtual void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes,
                         std::span<const int64_t> strides) = 0;
  /// Replaces the object by an equal tensor with this type and these strides, and returns its memory.
  virtual void* conform(NodeId object, DType dtype, std::span<const int64_t> strides) = 0;
  /// As `conform`, for an input that the program writes. The host copies it back afterwards.
  virtual void* conform_written(NodeId, DType, std::span<const int64_t> /*strides*/) {
    fail("a written input has other strides than it was traced with");
  }
  /// Whether two tensors whose memory ranges meet may have an element in common.
  virtual bool may_overlap(NodeId, NodeId) { return true; }
  virtual void call(int /*external*/, std::span<const NodeId> /*operands*/, std::span<const int64_t> /*symbols*/,
                    NodeId /*result*/) {
    fail("this host runs no outside operators");
  }
  virtual void release(NodeId object) = 0;

  /// Brackets a kernel, during which only the functions below are called. A `heavy` kernel runs long enough for
  /// the host to let other work proceed.
  virtual void begin_kernel(const char* name, bool heavy) = 0;
  virtual void end_kernel() noexcept = 0;
  virtual int thread_count() = 0;
  /// Runs `work(0)` to `work(workers - 1)`, side by side if it can. `work` does not throw.
  virtual void run_workers(int workers, WorkerFunction work) = 0;
  /// Where an accelerator's kernels queue. Memory that is released may be used again by later work in it.
  virtual void* stream() { return nullptr; }

  /// Keeps this call's kernels on the calling thread.
  bool runs_alone = false;
};

class KernelScope {
 public:
  KernelScope(Host& host, const std::string& name, bool heavy) : host_(host) { host.begin_kernel(name.c_str(), heavy); }
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;
  ~KernelScope() { host_.end_kernel(); }

 private:
  Host& host_;
};

}  // namespace axfuse
