#pragma once

#include "fuse/group.h"

namespace axfuse {

/// Joins members of a group that have the same loops into one nest, where values pass in registers.
void merge_nests(Group& group, Loops& loops);

}  // namespace axfuse
