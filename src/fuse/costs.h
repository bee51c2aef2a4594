#pragma once

#include <cstdint>
#include <limits>

#include "ir/launch.h"

namespace axfuse {

/// What fusion knows of the processor that will run its kernels. The defaults describe a CPU.
struct Costs {
  /// Kernels are launched on a device that walks its own tiles. Scatters then use atomics, caches need no care, and a
  /// reduced axis stays within one block of threads or one core.
  bool accelerator = false;
  /// A failed check stops the device for good, so it need not come before any write.
  bool failure_is_fatal = false;

  /// Recomputing an element is replaced by a store if it takes more simple instructions than this,
  double storing = 8;
  /// and more than this for all elements together.
  double extra_kernel = 0;
  /// How many times as much an instruction costs in float64.
  double float64 = 1;
  bool has_float64 = true;

  /// Iterations that one tile runs in about the time that starting a kernel takes, so any loop structure serves.
  double small_work = 32 * 1024;
  /// How many iterations one of a scatter counts as.
  double scattering = 1;
  /// This many tiles may each be `large_tile` iterations long, and `many_tiles` may be of any length.
  double few_tiles = 16;
  double large_tile = 1024 * 1024;
  double many_tiles = std::numeric_limits<double>::infinity();
  /// Neighbouring elements that a tile must touch to use memory well.
  int64_t run_elements = 64;

  /// The side of the square blocks that a transpose moves at once.
  int block_lanes = 4;
  /// A kernel that moves more bytes than this writes its results past the cache.
  int64_t streaming_traffic = last_cache_bytes;

  /// Nests in one group. A limit keeps the compile linear.
  int member_limit = 512;
};

}  // namespace axfuse
