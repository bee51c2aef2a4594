#include "bindings/torch_host.h"

#include "bindings/kernel_log.h"

namespace axfuse {

TorchHost::TorchHost(const TorchApi& torch, int object_count, nb::handle recycler,
                     std::span<const Explanation::KernelNote> notes)
    : objects(object_count), torch_(torch), recycler_(recycler), notes_(notes), profiling_(torch.is_profiling()) {}

int64_t TorchHost::integer(NodeId object) {
  const int64_t value = PyLong_AsLongLong(objects[object].ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

void* TorchHost::allocate(NodeId object, DType dtype, std::span<const int64_t> sizes,
                          std::span<const int64_t> strides) {
  objects[object] = torch_.empty(dtype, sizes, strides, recycler_);
  return torch_.view(objects[object]).data;
}

void* TorchHost::conform(NodeId object, DType dtype, std::span<const int64_t> strides) {
  objects[object] = torch_.conformed(objects[object], dtype, strides);
  return torch_.view(objects[object]).data;
}

void TorchHost::begin_kernel(const char* name, bool heavy) {
  if (heavy && PyErr_CheckSignals() != 0) throw nb::python_error();
  if (profiling_ && !notes_.empty()) {
    log_launch(notes_.front(), (*workspace).symbols);
    notes_ = notes_.subspan(1);
  }
  if (profiling_) range_ = torch_.begin_range(name);
  if (heavy) without_gil_.emplace();
}

void TorchHost::end_kernel() noexcept {
  without_gil_.reset();
  if (range_ != nullptr) torch_.end_range(std::exchange(range_, nullptr));
}

}  // namespace axfuse
