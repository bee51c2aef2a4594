#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "bindings/device.h"
#include "runtime/host.h"

namespace axfuse {

/// Takes over the result of a Python C function, or throws its exception.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// The items of a list or tuple, and none of anything else.
inline std::span<PyObject*> items_of(nb::handle sequence) {
  if (!PyList_Check(sequence.ptr()) && !PyTuple_Check(sequence.ptr())) return {};
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

/// The entry points into PyTorch, found at run time so that one build serves many of its versions.
class TorchApi {
 public:
  /// `hooks` is the package's module `_hooks`.
  TorchApi(nb::handle hooks, std::unique_ptr<TorchDevice> device);

  [[nodiscard]] const TorchDevice& device() const { return *device_; }

  [[nodiscard]] nb::handle torch_dtype(DType dtype) const { return dtypes_[static_cast<int>(dtype)]; }
  [[nodiscard]] std::optional<DType> dtype_of(nb::handle torch_dtype) const;
  /// Borrows from the tensor. Throws `TypeError` for anything but a dense tensor of a known type on the device.
  [[nodiscard]] TensorView view(nb::handle tensor) const;
  /// As `view`, and empty where that would throw.
  [[nodiscard]] std::optional<TensorView> try_view(nb::handle tensor) const;
  /// A tensor or a parameter, and no subclass that may give operators another meaning.
  [[nodiscard]] bool is_plain_tensor(nb::handle value) const {
    return value.type().is(tensor_type_) || value.type().is(parameter_type_);
  }
  [[nodiscard]] bool is_on_cpu(nb::handle tensor) const { return nb::getattr(tensor, is_cpu_).is(Py_True); }
  [[nodiscard]] bool requires_grad(nb::handle tensor) const { return nb::getattr(tensor, requires_grad_).is(Py_True); }
  /// Whether there is more to a tensor than its memory shows, such as a pending negation.
  [[nodiscard]] bool is_lazy(nb::handle tensor) const;
  [[nodiscard]] bool is_grad_enabled() const { return is_grad_enabled_().is(Py_True); }
  /// Whether a mode, a transform or a tracer takes every operator over on this thread.
  [[nodiscard]] bool is_intercepted() const;
  /// Whether autocast, forward-mode autograd or a function mode looks at operators before they run.
  [[nodiscard]] bool is_observed() const;
  [[nodiscard]] nb::object empty(DType dtype, std::span<const int64_t> sizes, std::span<const int64_t> strides,
                                 nb::handle recycler) const;
  /// What to call the device's `empty_strided` with, or null for a tensor that should come from `empty`.
  [[nodiscard]] nb::object arguments_for_empty(DType dtype, std::span<const int64_t> sizes,
                                               std::span<const int64_t> strides) const;
  [[nodiscard]] nb::object conformed(nb::handle tensor, DType dtype, std::span<const int64_t> strides) const;
  [[nodiscard]] bool may_overlap(nb::handle a, nb::handle b) const { return nb::cast<bool>(may_overlap_(a, b)); }
  void increment_versions(nb::handle tensors) const { increment_versions_(tensors); }

  [[nodiscard]] int thread_count() const;
  void run_workers(int workers, WorkerFunction work) const;

  [[nodiscard]] bool is_profiling() const;
  [[nodiscard]] void* begin_range(const char* name) const;
  void end_range(void* range) const { record_function_end_(range); }

 private:
  [[nodiscard]] bool recycles(DType dtype, int64_t elements) const;

  std::unique_ptr<TorchDevice> device_;
  std::vector<nb::object> dtypes_;
  nb::object conformed_;
  nb::object may_overlap_;
  nb::object increment_versions_;
  nb::object profiler_state_;
  nb::object profiler_flag_;
  nb::object tensor_type_;
  nb::object parameter_type_;
  nb::object is_grad_enabled_;
  nb::list laziness_tests_, interceptors_, observers_;
  nb::object is_cpu_ = checked(PyUnicode_InternFromString("is_cpu"));
  nb::object requires_grad_ = checked(PyUnicode_InternFromString("requires_grad"));
  const struct ExchangeApi* exchange_;
  // PyTorch's stable C interface. Each returns zero on success.
  int32_t (*parallel_for_)(int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void*), void*) = nullptr;
  int32_t (*get_num_threads_)(uint32_t*) = nullptr;
  int32_t (*record_function_start_)(const char*, void*, const void*, uint64_t, void**) = nullptr;
  int32_t (*record_function_end_)(void*) = nullptr;
};

}  // namespace axfuse
