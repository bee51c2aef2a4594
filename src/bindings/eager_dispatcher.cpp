#include "bindings/eager_dispatcher.h"

#include <nanobind/stl/string.h>

#include "target/shared_library.h"

namespace axfuse {

TorchDispatcher::TorchDispatcher(nb::handle interface)
    : cpu_key(nb::cast<layouts::DispatchKey>(interface["cpu_key"])),
      spare_key(nb::cast<layouts::DispatchKey>(interface["spare_key"])),
      spare_keys(nb::cast<layouts::DispatchKeySet>(interface["spare_keys"])) {
  const SharedLibrary library("libtorch_cpu.so", RTLD_NOLOAD);
  const auto find_private = [&](auto& function, const char* role) {
    library.find(function, nb::cast<std::string>(interface[role]).c_str());
  };
  void* (*singleton)() = nullptr;
  find_private(singleton, "singleton");
  dispatcher_ = singleton();
  find_private(find_, "find");
  find_private(kernel_, "kernel");
  find_private(add_, "add");
  find_private(redispatch_cat, "redispatch_cat");
  find_private(redispatch_cat_out, "redispatch_cat_out");

  library.find(is_defined_, "aoti_torch_is_defined");
  library.find(get_dtype_, "aoti_torch_get_dtype");
  library.find(get_rank_, "aoti_torch_get_dim");
  library.find(get_sizes_, "aoti_torch_get_sizes");
  library.find(get_strides_, "aoti_torch_get_strides");
  library.find(get_data_, "torch_get_const_data_ptr");
  std::ranges::transform(dtype_table, dtype_codes_.begin(), [&](const DTypeInfo& row) {
    int32_t (*code)() = nullptr;
    library.find(code, ("aoti_torch_dtype_" + std::string(row.name)).c_str());
    return code();
  });
}

const void* TorchDispatcher::find(const layouts::OperatorName& op) const {
  return find_(dispatcher_, op.name.c_str(), op.overload.c_str()).entry;
}

layouts::Kernel TorchDispatcher::cpu_kernel(const void* entry) const {
  return kernel_(entry, dispatcher_, cpu_key).kernel;
}

layouts::Registration TorchDispatcher::add(const layouts::OperatorName& op, layouts::DispatchKey key,
                                           layouts::Kernel kernel) const {
  return add_(dispatcher_, op, key, {kernel, nullptr}, std::nullopt, nullptr, "registered by axfuse.ops");
}

std::optional<TensorView> TorchDispatcher::view(const void* tensor) const {
  bool defined = false;
  int32_t code = 0;
  if (is_defined_(tensor, &defined) != 0 || !defined || get_dtype_(tensor, &code) != 0) return std::nullopt;
  const auto* row = std::ranges::find(dtype_codes_, code);
  int64_t rank = 0;
  int64_t* sizes = nullptr;
  int64_t* strides = nullptr;
  void* data = nullptr;
  if (row == dtype_codes_.end() || get_rank_(tensor, &rank) != 0 || get_sizes_(tensor, &sizes) != 0 ||
      get_strides_(tensor, &strides) != 0 || get_data_(tensor, &data) != 0)
    return std::nullopt;
  return TensorView{
      data, dtype_table[row - dtype_codes_.begin()].dtype, {sizes, sizes + rank}, {strides, strides + rank}};
}

}  // namespace axfuse
