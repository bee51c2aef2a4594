#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>

#include "runtime/dlpack.h"

namespace axfuse {

namespace nb = nanobind;

/// Where a compiler's tensors live. This class is the CPU.
class TorchDevice {
 public:
  using Guard = std::unique_ptr<void, int32_t (*)(void*)>;

  /// `empty_strided` takes sizes, strides and a type.
  explicit TorchDevice(nb::object empty_strided) : empty_strided(std::move(empty_strided)) {}
  TorchDevice(const TorchDevice&) = delete;
  TorchDevice& operator=(const TorchDevice&) = delete;
  virtual ~TorchDevice() = default;

  [[nodiscard]] virtual DLDeviceType type() const { return kDLCPU; }
  [[nodiscard]] virtual bool holds(const DLTensor& tensor) const { return is_on_cpu(tensor); }
  /// Whether strides describe the memory of one of its tensors.
  [[nodiscard]] virtual bool is_strided(nb::handle /*tensor*/) const { return true; }
  /// Makes it PyTorch's current device for as long as the result lives.
  [[nodiscard]] virtual Guard enter() const { return {nullptr, nullptr}; }
  [[nodiscard]] virtual void* current_stream() const { return nullptr; }

  const nb::object empty_strided;
};

/// `hooks` is the package's module `_hooks`, and `npu` is an `_ascend.Npu`.
[[nodiscard]] std::unique_ptr<TorchDevice> cpu_device(nb::handle hooks);
[[nodiscard]] std::unique_ptr<TorchDevice> cuda_device(nb::handle hooks, int index);
[[nodiscard]] std::unique_ptr<TorchDevice> npu_device(nb::handle npu);

}  // namespace axfuse
