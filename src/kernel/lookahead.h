#pragma once

#include <functional>

#include "kernel/sweeps.h"

namespace axfuse {

/// How much an offset grows from one tile to the next.
using NextTile = std::function<Size(const Size&)>;

/// Overlaps a tile's arithmetic with the memory traffic of its other nests, which would otherwise take turns: the nest
/// that computes most prefetches what later nests of this tile and earlier nests of the next one will touch first.
/// Nests also prefetch their own accesses where the processor would start them too late.
void prefetch_ahead(std::vector<TileNest>& nests, const Loops& loops, const NextTile& next_tile);

}  // namespace axfuse
