#pragma once

#include "fuse/loops.h"

namespace axfuse {

/// Moves the computation of `value` into a nest and buffer of its own, over just the axes that it varies along.
/// Returns that nest; `nest` now loads the value.
[[nodiscard]] Nest extract(Nest& nest, Ref value, Loops& loops);

/// A value that the loops would recompute or repack so often that storing it once is much cheaper: the scale of a
/// channels-last batch norm, or a column that every row of a pairwise table reads.
[[nodiscard]] std::optional<Ref> worth_hoisting(const Nest& nest, const std::vector<Buffer>& buffers);

}  // namespace axfuse
