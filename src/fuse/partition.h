#pragma once

#include <string>
#include <variant>
#include <vector>

#include "fuse/group.h"

namespace axfuse {

/// Why a value goes through memory from one kernel to another.
struct Refusal {
  int producer = 0;  ///< positions in `Partition::steps`
  int consumer = 0;
  std::string reason;
};

struct Partition {
  struct Step {
    std::variant<Group, HostCall, Barrier> action;
    std::vector<int> after;  ///< earlier steps that must have run
  };
  std::vector<Step> steps;
  std::vector<Refusal> refusals;
};

/// Decides which nests share a kernel, taking the links that carry the most bytes first, and orders the result.
[[nodiscard]] Partition partition(Loops& loops);

}  // namespace axfuse
