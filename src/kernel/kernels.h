#pragma once

#include <variant>

#include "fuse/partition.h"
#include "ir/launch.h"

namespace axfuse {

/// A kernel with what its users and the memory plan need to know of it.
struct PlannedKernel {
  Kernel kernel;
  std::vector<std::string> operators;  ///< the user's, each once, in program order
  std::vector<BufferId> buffers;       ///< that it reads or writes outside its scratch memory
  std::string listing;                 ///< its tiles and loops, for people
};

/// A partition as kernels and host calls in running order, and the functions that the kernels call.
struct Schedule {
  std::vector<std::variant<PlannedKernel, HostCall>> steps;
  std::vector<Nest> functions;  ///< as `extract_functions` describes
  std::vector<int> step_of;     ///< for each step of the partition that is a group
};

/// Tiles each group. Neighbouring groups that do not depend on each other become one kernel, so that small ones can
/// fill the threads together.
[[nodiscard]] Schedule schedule(const Partition& partition, const Graph& graph, Loops& loops);

}  // namespace axfuse
