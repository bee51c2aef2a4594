#pragma once

#include "fuse/group.h"
#include "ir/launch.h"

namespace axfuse {

/// Symbols that stand for the tile variables. They are numbered after the graph's own.
struct TileSymbols {
  int first = 0;

  [[nodiscard]] Size operator()(int variable, int64_t hint = 0) const { return Size::symbol(first + variable, hint); }
  /// The tile variables that `size` depends on.
  [[nodiscard]] std::vector<int> variables_in(const Size& size) const;
  /// Whether the runtime can pass it as an argument.
  [[nodiscard]] bool is_linear(const Size& size) const;
};

/// A nest as one tile runs it. Its loops are in memory order, its accesses are flat, and its sizes may depend on the
/// tile variables. A store's type is its buffer's.
struct TileNest {
  Nest nest;
  std::vector<EmptyAxisGuard> guards;
};

/// A sweep whose calls have yet to be made from its nests.
struct SweepDraft {
  Kernel::Phase phase = Kernel::main;
  Sweep sweep;
  std::vector<TileNest> nests;
  std::vector<std::pair<BufferId, Size>> scratch;  ///< with each buffer's byte offset
};

[[nodiscard]] std::vector<EmptyAxisGuard> guards_of(const Nest& nest);

/// The positions of a nest's loops in memory order, with those whose order matters keeping it.
[[nodiscard]] std::vector<int> loop_order(const Member& member);

/// The sweeps that run a group. `scratch` lists the buffers that no other group touches.
[[nodiscard]] std::vector<SweepDraft> draft_sweeps(const Group& group, const std::vector<BufferId>& scratch,
                                                   TileSymbols symbols, Loops& loops);

}  // namespace axfuse
