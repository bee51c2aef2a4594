#pragma once

#include "fuse/group.h"

namespace axfuse {

/// Joins members of a group that have the same loops into one nest, where values pass in registers. On the
/// CPU it also orders them so that values are used soon after they are made.
void merge_nests(Group& group, Loops& loops);

}  // namespace axfuse
