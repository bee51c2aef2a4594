#pragma once

#include "fuse/nest.h"

namespace axfuse {

/// Adding this rounds a small float to an integer, which lands in the low bits of the sum.
inline constexpr double rounder = 0x1.8p23;

/// Replaces float32 `exp`, `expm1`, `log`, `log1p`, `tanh`, `erf` and fixed fractional powers by branch-free arithmetic
/// that any target can vectorise. The functions that the target has `built_in` stay.
[[nodiscard]] Nest inline_math(const Nest& nest, std::initializer_list<Op> built_in = {});

}  // namespace axfuse
