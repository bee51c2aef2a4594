#pragma once

#include "fuse/group.h"

namespace axfuse {

/// Makes the long pieces of large concatenations go past the cache, straight from the nests that compute them.
void stream_pieces(Group& group, const std::vector<bool>& outside, const Loops& loops);

/// Makes a large kernel write its `results` past the cache, which saves reading each line before it is written.
///
/// Each is computed in a buffer of the kernel's own, which is then copied out; the copy merges into the nest that
/// computes it where it can. `results` are written by this group alone, and `outside` says which buffers others see.
void stream_results(Group& group, const std::vector<BufferId>& results, const std::vector<bool>& outside, Loops& loops);

/// Makes scatters work on a buffer of the kernel's own, which a block keeps in shared memory, where a tile's part of
/// one of the `results` is small.
void stage_scattered_results(Group& group, const std::vector<BufferId>& results, Loops& loops);

/// Whether each run of a flat store along its contiguous axis starts a cache line, if the first does.
[[nodiscard]] bool rows_start_lines(const Nest& nest, const Instr& store);

/// The streaming store of a flat nest whose rows along `axis` may start within a cache line, and are long enough to be
/// worth a few steps to the next line. -1 if there is none.
[[nodiscard]] Ref store_to_align(const Nest& nest, int axis);

/// Whether a streaming copy must stay apart from the nest that feeds it, as that would fill lines a part at a time.
[[nodiscard]] bool spoils_streaming(const Member& member, DType result, const Costs& costs);

/// Whether a nest's innermost loop takes long strides through some buffer.
[[nodiscard]] bool transposes(const Member& member);

}  // namespace axfuse
