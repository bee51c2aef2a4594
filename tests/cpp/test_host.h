#pragma once

#include <map>
#include <memory>

#include "interpreter.h"
#include "runtime/host.h"

namespace axfuse::testing {

/// A host whose tensors touch an unmapped page at one end, so that a kernel which strays past them crashes.
class TestHost : public Host {
 public:
  TestHost(int threads, bool guard_front) : threads_(threads), guard_front_(guard_front) {}

  void put(NodeId object, const Array& array, const std::vector<int64_t>& strides);
  [[nodiscard]] Array get(NodeId object) const;

  TensorView tensor(NodeId object) override;
  void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides) override;
  void release(NodeId) override {}
  void begin_kernel(const char*, bool) override {}
  void end_kernel() noexcept override {}
  int thread_count() override { return threads_; }
  void run_workers(int workers, WorkerFunction work) override;

  // Test graphs have only tensors, laid out as declared, and no externals.
  int64_t integer(NodeId) override { throw std::logic_error("no integers"); }
  void* conform(NodeId, DType, std::span<const int64_t>) override { throw std::logic_error("wrong strides"); }
  void call(int, std::span<const NodeId>, std::span<const int64_t>, NodeId) override {
    throw std::logic_error("no externals");
  }

 private:
  struct Stored {
    DType dtype;
    std::vector<int64_t> sizes, strides;
    std::shared_ptr<std::byte> data;

    /// Calls `visit(flat position, element)` with each element as its C++ type.
    template <typename Visit>
    void for_each(Visit visit) const;
  };

  int threads_;
  bool guard_front_;
  std::map<NodeId, Stored> tensors_;
};

}  // namespace axfuse::testing
