#pragma once

#include <optional>

#include "bindings/eager_layouts.h"
#include "bindings/torch_api.h"

namespace axfuse {

/// PyTorch's dispatcher and tensors, through their C++ interface. Once it is built, it needs no GIL.
class TorchDispatcher {
 public:
  /// `interface` comes from `_torch_private/dispatcher.py`.
  explicit TorchDispatcher(nb::handle interface);

  /// The identity of an operator, as a kernel finds it in its `OperatorHandle`.
  [[nodiscard]] const void* find(const layouts::OperatorName& op) const;
  /// What the dispatcher now runs for CPU tensors.
  [[nodiscard]] layouts::Kernel cpu_kernel(const void* entry) const;
  /// The kernel must have no functor.
  [[nodiscard]] layouts::Registration add(const layouts::OperatorName& op, layouts::DispatchKey key,
                                          layouts::Kernel kernel) const;
  /// Borrows from the `at::Tensor` at an address. It is empty for a type that kernels lack.
  [[nodiscard]] std::optional<TensorView> view(const void* tensor) const;

  layouts::DispatchKey cpu_key;
  /// A key that no call of these operators has, alone and as a set.
  layouts::DispatchKey spare_key;
  layouts::DispatchKeySet spare_keys;
  layouts::Tensor (*redispatch_cat)(layouts::DispatchKeySet, const layouts::TensorList&, int64_t) = nullptr;
  layouts::Tensor& (*redispatch_cat_out)(layouts::DispatchKeySet, const layouts::TensorList&, int64_t,
                                         layouts::Tensor&) = nullptr;

 private:
  void* dispatcher_;
  layouts::OperatorHandle (*find_)(void* dispatcher, const char* name, const char* overload) = nullptr;
  const layouts::KernelFunction& (*kernel_)(const void* entry, void* dispatcher, layouts::DispatchKey) = nullptr;
  layouts::Registration (*add_)(void* dispatcher, layouts::OperatorName, std::optional<layouts::DispatchKey>,
                                layouts::KernelFunction, std::optional<const void*> signature,
                                std::unique_ptr<char> schema, std::string origin) = nullptr;

  // The stable C interface. Each returns zero on success.
  int32_t (*is_defined_)(const void*, bool*) = nullptr;
  int32_t (*get_dtype_)(const void*, int32_t*) = nullptr;
  int32_t (*get_rank_)(const void*, int64_t*) = nullptr;
  int32_t (*get_sizes_)(const void*, int64_t**) = nullptr;
  int32_t (*get_strides_)(const void*, int64_t**) = nullptr;
  int32_t (*get_data_)(const void*, void**) = nullptr;
  std::array<int32_t, dtype_table.size()> dtype_codes_{};
};

}  // namespace axfuse
