#pragma once

#include "target/cuda/emit.h"

namespace axfuse::cuda {

/// One kernel that runs several parts side by side.
///
/// The grid's rows are waves, and each wave has a share of every part's blocks. Pieces of one tensor then meet the
/// same rows of it at the same time, and use whole cache lines between them.
///
/// The kernel's one parameter is an array of int64: where each part's share of a wave ends, how many blocks each part
/// has, and then `arguments`.
struct Source {
  std::string functions;
  std::string body;  ///< of the kernel
  std::vector<Size> blocks;
  std::vector<LaunchArgument> arguments;
  Conditions conditions;
  int threads = 0;

  /// The whole text. `Index` has 64 bits if `wide`, and otherwise 32.
  [[nodiscard]] std::string text(const std::string& name, bool wide) const;
};

/// Parts with the same body share a function. Where many do, the sizes that differ come from a table, so code does not
/// grow with the number of like pieces.
[[nodiscard]] Source assemble(const std::vector<PartCode>& parts);

}  // namespace axfuse::cuda
