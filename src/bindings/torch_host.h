#pragma once

#include <optional>

#include "bindings/torch_api.h"
#include "explain.h"
#include "runtime/workspace.h"

namespace axfuse {

/// PyTorch as the host of one call: its tensors, allocator, threads and profiler.
class TorchHost : public Host {
 public:
  /// `notes` describe the kernels in the order in which they will run. `recycler` makes the large tensors.
  TorchHost(const TorchApi& torch, int object_count, nb::handle recycler,
            std::span<const Explanation::KernelNote> notes);

  TensorView tensor(NodeId object) override { return torch_.view(objects[object]); }
  int64_t integer(NodeId object) override;
  void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides) override;
  void* conform(NodeId object, DType dtype, std::span<const int64_t> strides) override;
  bool may_overlap(NodeId a, NodeId b) override { return torch_.may_overlap(objects[a], objects[b]); }
  void release(NodeId object) override { objects[object].reset(); }
  void begin_kernel(const char* name, bool heavy) override;
  void end_kernel() noexcept override;
  int thread_count() override { return torch_.thread_count(); }
  void run_workers(int workers, WorkerFunction work) override { torch_.run_workers(workers, work); }
  void* stream() override { return torch_.device().current_stream(); }

  std::vector<nb::object> objects;
  WorkspaceLoan workspace;

 private:
  const TorchApi& torch_;
  nb::handle recycler_;
  std::span<const Explanation::KernelNote> notes_;  ///< of the kernels that have yet to run
  bool profiling_;
  void* range_ = nullptr;
  std::optional<nb::gil_scoped_release> without_gil_;
};

}  // namespace axfuse
