#pragma once

#include "trace/formats/formats.h"

// What the databases of nvprof and Nsight Systems have in common.
namespace axfuse::trace {

/// Nsight Systems packs these in one number, below the ids of the machine.
struct GlobalId {
  explicit GlobalId(int64_t packed) : process(packed >> 24 & 0xffffff), thread(packed & 0xffffff) {}

  int64_t process;
  int64_t thread;
};

/// An id that is unique in the file. Each process counts its calls from one, in 32 bits.
[[nodiscard]] int64_t correlation_in_process(int64_t correlation, int64_t global_id);

/// Reads kernels, copies and graph launches.
void read_cupti_device_work(const Database& database, const StringTable& strings, std::string_view name_column,
                            Builder& builder);

}  // namespace axfuse::trace
