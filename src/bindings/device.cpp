#include "bindings/device.h"

#include "target/shared_library.h"

namespace axfuse {
namespace {

class CudaDevice final : public TorchDevice {
 public:
  CudaDevice(nb::handle hooks, int index) : TorchDevice(hooks.attr("empty_strided_cuda")), index_(index) {
    const SharedLibrary library("libtorch_cuda.so", RTLD_NOLOAD);
    library.find(create_guard_, "aoti_torch_create_cuda_guard");
    library.find(delete_guard_, "aoti_torch_delete_cuda_guard");
    library.find(current_stream_, "aoti_torch_get_current_cuda_stream");
  }

  [[nodiscard]] DLDeviceType type() const override { return kDLCUDA; }
  [[nodiscard]] bool holds(const DLTensor& tensor) const override {
    return tensor.device.device_type == type() && tensor.device.device_id == index_;
  }
  [[nodiscard]] Guard enter() const override {
    void* guard = nullptr;
    if (create_guard_(index_, &guard) != 0) throw std::runtime_error("PyTorch cannot select the CUDA device");
    return {guard, delete_guard_};
  }
  [[nodiscard]] void* current_stream() const override {
    void* stream = nullptr;
    if (current_stream_(index_, &stream) != 0) throw std::runtime_error("PyTorch has no current CUDA stream");
    return stream;
  }

 private:
  int index_;
  // PyTorch's stable C interface. Each returns zero on success.
  int32_t (*create_guard_)(int32_t, void**) = nullptr;
  int32_t (*delete_guard_)(void*) = nullptr;
  int32_t (*current_stream_)(int32_t, void**) = nullptr;
};

class NpuDevice final : public TorchDevice {
 public:
  explicit NpuDevice(nb::handle npu) : TorchDevice(npu.attr("empty_strided")), npu_(nb::borrow(npu)) {}

  [[nodiscard]] DLDeviceType type() const override { return kDLExtDev; }
  [[nodiscard]] bool holds(const DLTensor& tensor) const override {
    return tensor.device.device_type == type() && tensor.device.device_id == nb::cast<int>(npu_.attr("index"));
  }
  [[nodiscard]] bool is_strided(nb::handle tensor) const override {
    return nb::cast<bool>(npu_.attr("is_strided")(tensor));
  }
  [[nodiscard]] Guard enter() const override { return {npu_.attr("entered")().release().ptr(), leave}; }
  [[nodiscard]] void* current_stream() const override { return PyLong_AsVoidPtr(npu_.attr("stream")().ptr()); }

 private:
  static int32_t leave(void* entered) {
    const nb::object stack = nb::steal(static_cast<PyObject*>(entered));
    if (!nb::steal(PyObject_CallMethod(stack.ptr(), "close", nullptr))) PyErr_WriteUnraisable(stack.ptr());
    return 0;
  }

  nb::object npu_;
};

}  // namespace

std::unique_ptr<TorchDevice> cpu_device(nb::handle hooks) {
  return std::make_unique<TorchDevice>(hooks.attr("empty_strided"));
}

std::unique_ptr<TorchDevice> cuda_device(nb::handle hooks, int index) {
  return std::make_unique<CudaDevice>(hooks, index);
}

std::unique_ptr<TorchDevice> npu_device(nb::handle npu) { return std::make_unique<NpuDevice>(npu); }

}  // namespace axfuse
