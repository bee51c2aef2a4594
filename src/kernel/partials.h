#pragma once

#include "fuse/group.h"
#include "fuse/nest_builder.h"

namespace axfuse {

/// Fills a nest, given the position that its axes stand for.
using NestBody = std::function<void(NestBuilder&, const std::vector<Index>&)>;

/// Loops over `shape`, whose first dimension has `first_role`.
[[nodiscard]] Nest nest_over(const Shape& shape, Role first_role, Loops& loops, const NestBody& body);

/// Private copies of a result that tiles on different threads combine into.
struct Partials {
  BufferId copies = 0;  ///< dimension 0 counts the copies; the others are the result's
  Group clear;          ///< fills them with the identity
  Group merge;          ///< combines them, in order, into the result
};

/// Makes the copies for a reducing or scattering store.
[[nodiscard]] Partials make_partials(const Instr& store, const Size& count, Loops& loops);

}  // namespace axfuse
