#pragma once

#include <optional>

#include "fuse/loops.h"

namespace axfuse {

// A scatter runs in parallel without atomics in one of three ways:
//  - tiles split an axis that the index does not address;
//  - tiles own ranges of the destination, and the sources are routed to their owners in order;
//  - few destinations are combined in private copies, which are merged in a fixed order.

/// Whether a scatter nest should give each chunk of its sources a private copy of the destination.
[[nodiscard]] bool scatters_into_copies(const Nest& nest, const std::vector<Buffer>& buffers);

/// The routing for a scatter nest whose other axes would not keep the threads busy.
[[nodiscard]] std::optional<Routing> choose_routing(const Nest& nest, const std::vector<Buffer>& buffers);

/// The bound that gives a routed scatter's destination row.
[[nodiscard]] Ref routed_bound(const Nest& nest);

/// The load that gives that row, if the router can read it straight from memory at a fixed stride.
[[nodiscard]] const Instr* routed_load(const Nest& nest, const std::vector<Buffer>& buffers);

}  // namespace axfuse
