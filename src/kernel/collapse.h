#pragma once

#include <functional>

#include "fuse/nest.h"

namespace axfuse {

/// Whether one loop over `outer * extent(inner) + inner` can stand for two. Axes are given by position. Accesses must
/// be flat, but for those to buffers that `exempt` names.
[[nodiscard]] bool can_collapse(const Nest& nest, int outer, int inner, const Size& inner_extent,
                                const std::function<bool(BufferId)>& exempt = {});

/// The nest with the loop at position `inner` standing for the one outside it too.
[[nodiscard]] Nest collapse(const Nest& nest, int inner);

/// The nest with every pair of adjacent loops that can be one made one. Loops whose extent `varies` from tile to tile
/// do not absorb the loop outside them.
[[nodiscard]] Nest collapse_loops(Nest nest, const std::function<bool(const Size&)>& varies);

}  // namespace axfuse
