#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <optional>

#include "ir/dtype.h"

namespace axfuse {

inline DLDataType dlpack_type(DType dtype) {
  constexpr uint8_t dlpack_bool = 6;  // which distributions' older headers lack
  uint8_t code = is_unsigned(dtype) ? kDLUInt : kDLInt;
  if (is_float(dtype)) code = dtype == DType::bfloat16 ? kDLBfloat : kDLFloat;
  return {dtype == DType::boolean ? dlpack_bool : code, static_cast<uint8_t>(8 * byte_size(dtype)), 1};
}

inline std::optional<DType> dtype_from(DLDataType given) {
  const auto* row = std::ranges::find_if(dtype_table, [&](const DTypeInfo& type) {
    return given.bits == 8 * type.bytes && given.code == dlpack_type(type.dtype).code && given.lanes == 1;
  });
  return row == dtype_table.end() ? std::nullopt : std::optional(row->dtype);
}

/// Pinned memory has a device type of its own.
inline bool is_on_cpu(const DLTensor& tensor) {
  return tensor.device.device_type == kDLCPU || tensor.device.device_type == kDLCUDAHost;
}

}  // namespace axfuse
