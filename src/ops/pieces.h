#pragma once

#include <array>

#include "runtime/host.h"
#include "target/cpu/jit.h"

namespace axfuse::ops {

/// Copies between a tensor and its pieces along an axis, in one pass over the whole. The same few compiled loops serve
/// any number of pieces of any sizes.
class PieceCopier {
 public:
  enum class Direction : uint8_t { split, join };

  explicit PieceCopier(cpu::Jit jit) : jit_(std::move(jit)) {}

  /// Every tensor has a `row_stride` at `axis`.
  void copy(const TensorView& whole, std::span<const TensorView> pieces, int axis, Direction direction, Host& host);

 private:
  cpu::Jit jit_;
  /// By the bytes of an element, and then by the logarithm of the elements that one step copies.
  std::array<std::vector<cpu::LoadedFunction>, 5> loops_;
};

}  // namespace axfuse::ops
