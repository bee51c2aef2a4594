#pragma once

#include "target/cuda/emit.h"

namespace axfuse::cuda {

/// One kernel that runs several parts side by side.
///
/// Its one parameter is an array of int64: for each part the block after its last, and then `arguments`.
struct Source {
  std::string functions;
  std::string body;  ///< of the kernel
  std::vector<Size> blocks;
  std::vector<Argument> arguments;
  Conditions conditions;
  int threads = 0;

  /// The whole text. `Index` has 64 bits if `wide`, and otherwise 32.
  [[nodiscard]] std::string text(const std::string& name, bool wide) const;
};

/// Parts with the same body share a function. Where many do, the sizes that differ come from a table, so code does not
/// grow with the number of like pieces.
[[nodiscard]] Source assemble(const std::vector<PartCode>& parts);

}  // namespace axfuse::cuda
