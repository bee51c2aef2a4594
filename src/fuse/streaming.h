#pragma once

#include "fuse/group.h"

namespace axfuse {

/// A kernel that moves more bytes than this pushes its own first results out of the last-level cache.
inline constexpr int64_t streaming_bytes = int64_t{24} << 20;

/// Makes a large kernel write its `results` past the cache, which saves reading each line before it is written.
///
/// Each is computed in a buffer of the kernel's own, which is then copied out; the copy merges into the nest that
/// computes it where it can. `results` are written by this group alone, and `outside` says which buffers others see.
void stream_results(Group& group, const std::vector<BufferId>& results, const std::vector<bool>& outside, Loops& loops);

/// Makes scatters work on a buffer of the kernel's own, which a block keeps in shared memory, where a tile's part of
/// one of the `results` is small.
void stage_scattered_results(Group& group, const std::vector<BufferId>& results, Loops& loops);

/// Such a nest fills cache lines a part at a time, so the copy must not merge into it.
[[nodiscard]] bool transposes(const Member& member);

}  // namespace axfuse
