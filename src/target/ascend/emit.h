#pragma once

#include "target/ascend/tile_program.h"

namespace axfuse::ascend {

/// The C++ of one launch, in which the cores run each program in turn.
class KernelSource {
 public:
  explicit KernelSource(const std::vector<const TileProgram*>& programs);

  /// The programs as functions. Like ones are written once.
  [[nodiscard]] const std::string& functions() const { return functions_; }
  /// Equal for launches that can run the same kernel.
  [[nodiscard]] std::string key() const { return functions_ + calls_; }
  /// What the launch passes to the kernel.
  [[nodiscard]] const std::vector<LaunchArgument>& arguments() const { return arguments_; }

  /// All of it, to follow the prelude. The host launches it by calling `name`.
  [[nodiscard]] std::string text(const std::string& name) const;

 private:
  std::string functions_;
  std::string calls_;
  std::vector<LaunchArgument> arguments_;
};

/// What every source starts with.
[[nodiscard]] std::string_view prelude();

}  // namespace axfuse::ascend
