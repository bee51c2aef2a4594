#pragma once

#include "fuse/nest.h"
#include "target/cpu/machine.h"

namespace axfuse::cpu {

// Which loads at irregular addresses need not go lane by lane. `varies` is the nest's `dependences`.

/// Whether a digit is a constant vector, once a short vector loop is unrolled.
[[nodiscard]] bool is_known_digit(const Nest& nest, Ref ref, int vector_axis);

/// Whether a load's lanes lie close together, in an order that such digits fix.
[[nodiscard]] bool is_known_shuffle(const Nest& nest, Ref load, const std::vector<AxisSet>& varies, int vector_axis);

/// The length of the table that a load indexes with its lanes, if a few registers hold it, and otherwise 0.
[[nodiscard]] int table_in_registers(const Nest& nest, Ref load, const std::vector<AxisSet>& varies, int vector_axis,
                                     const Machine& machine);

}  // namespace axfuse::cpu
