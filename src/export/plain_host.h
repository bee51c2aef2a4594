#pragma once

#include <functional>

#include "export/frozen.h"

namespace axfuse {

/// A tensor or an integer that needs no framework.
struct PlainObject {
  std::shared_ptr<void> owner;   ///< empty for borrowed memory
  std::span<std::byte> storage;  ///< what views of it may reach
  std::byte* data = nullptr;
  DType dtype = DType::float32;
  std::vector<int64_t> sizes, strides;
  int64_t integer = 0;

  [[nodiscard]] static PlainObject borrowing(const TensorView& tensor);
  /// A weight, given its input node.
  [[nodiscard]] static PlainObject of_weight(const Node& input, std::byte* data);
  [[nodiscard]] TensorView view() const { return {data, dtype, sizes, strides}; }
};

/// The threads that a plain host runs on.
struct Threads {
  int count = 1;
  std::function<void(int workers, WorkerFunction work)> run;
};

/// Runs programs with no framework. Of PyTorch's operators it has only the few that make sizes and views.
class PlainHost : public Host {
 public:
  /// `frozen` is null for a program without externals.
  PlainHost(int object_count, const Threads& threads, const FrozenGraph* frozen = nullptr)
      : objects(object_count), threads_(threads), frozen_(frozen) {}

  [[nodiscard]] static bool can_run(std::string_view op, const Node& external, const Graph& graph);

  TensorView tensor(NodeId object) override { return objects[object].view(); }
  int64_t integer(NodeId object) override { return objects[object].integer; }
  void* allocate(NodeId object, DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides) override;
  void* conform(NodeId object, DType dtype, std::span<const int64_t> strides) override;
  void* conform_written(NodeId object, DType dtype, std::span<const int64_t> strides) override;
  void call(int external, std::span<const NodeId> operands, std::span<const int64_t> symbols, NodeId result) override;
  void release(NodeId object) override { objects[object] = {}; }
  void begin_kernel(const char*, bool) override {}
  void end_kernel() noexcept override {}
  int thread_count() override { return threads_.count; }
  void run_workers(int workers, WorkerFunction work) override { threads_.run(workers, work); }

  /// Copies what was written to stand-ins into the caller's tensors.
  void write_back() const;

  std::vector<PlainObject> objects;

 private:
  const Threads& threads_;
  const FrozenGraph* frozen_;
  std::vector<std::pair<PlainObject, PlainObject>> stand_ins_;  ///< each with the tensor that it stands for
};

}  // namespace axfuse
