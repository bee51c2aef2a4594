#pragma once

#include "ir/failure.h"
#include "target/cuda/code.h"
#include "target/cuda/mapping.h"

namespace axfuse::cuda {

/// The code of a part, which reads `Index block`, `u8* shared` and its arguments.
struct PartCode {
  std::string body;
  std::vector<LaunchArgument> arguments;
  Conditions conditions;
  Size blocks;
  int threads = 0;  ///< in each block
  int shared_bytes = 0;
};

/// A `block` of 0 leaves the block's size free.
[[nodiscard]] PartCode emit(const Part& part, const std::vector<Failure>& failures, Features features, int block = 0);

}  // namespace axfuse::cuda
