#pragma once

#include "kernel/sweeps.h"

namespace axfuse {

/// Overlaps a tile's arithmetic with the memory traffic of its other nests, which would otherwise take turns: the nest
/// that computes most prefetches what later nests of this tile and earlier nests of the next one will touch first.
/// It also prefetches its own accesses where the processor would start them too late.
void prefetch_ahead(std::vector<TileNest>& nests, const std::vector<Buffer>& buffers);

}  // namespace axfuse
