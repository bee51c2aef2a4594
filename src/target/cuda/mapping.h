#pragma once

#include "target/cuda/parts.h"

namespace axfuse::cuda {

inline constexpr int warp = 32;
inline constexpr int pack_bytes = 16;

/// How one axis is dealt out. A thread takes `lanes` neighbouring positions at once, and `threads` neighbouring threads
/// take neighbouring ones before the next axis moves.
struct Loop {
  int axis = 0;  ///< its position in the nest
  Size extent;
  int lanes = 1;
  int threads = 1;

  [[nodiscard]] Size tiles() const { return ceil_div(extent, lanes * threads); }
};

/// Loops that are walked as one flat count, outermost first.
struct Space {
  std::vector<Loop> loops;
  /// How many threads share it out.
  int threads = 1;
  /// How many counts a thread has in flight. A space that fits in that many needs no loop.
  int steps = 1;

  [[nodiscard]] Size count() const;
  [[nodiscard]] int lanes() const;
};

/// The axes of a nest that are not rows. The product of their threads is the team, and the inner ones are neighbours.
struct NestMapping {
  Space outer;  ///< the parallel ones
  Space inner;  ///< those that it combines along
  bool shares_inner = false;
};

struct Mapping {
  int block = 0;  ///< threads in a block
  int team = 1;   ///< threads for each row
  /// Neighbouring threads work on neighbouring rows, and so a team's own are far apart.
  bool columns = false;
  Space rows;
  std::vector<NestMapping> nests;

  [[nodiscard]] int teams() const { return block / team; }
  [[nodiscard]] Size blocks() const { return ceil_div(rows.count(), teams() * rows.steps); }
};

/// What code may count on.
struct Features {
  /// Tensors start at multiples of 16 bytes, and symbolic sizes have the factors of two that their hints have.
  bool aligned = true;
  bool adds_packs = false;  ///< one atomic instruction adds several floats
};

/// Deals a part's axes out to threads. A `block` of 0 leaves the block's size free.
[[nodiscard]] Mapping map_to_threads(const Part& part, Features features, int block);

/// How many of a thread's `lanes` along `axis` one instruction can move, for an access at `offset`.
[[nodiscard]] int pack_width(const std::vector<AxisSet>& varies, const Instr& access, const Index& offset,
                             const Loop& loop, Features features);

}  // namespace axfuse::cuda
