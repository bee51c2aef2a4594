#pragma once

#include <string>
#include <vector>

#include "kernel/schedule.h"

namespace axfuse {

/// What the compiler made of a graph, for people.
struct Explanation {
  struct KernelNote {
    std::string name;
    std::vector<std::string> operators;
    std::vector<std::string> locations;
    std::string listing;
    std::vector<std::pair<DType, Shape>> reads, writes;
    Shape bytes;      ///< for each buffer outside its scratch memory, counting an element once
    Size operations;  ///< arithmetic, in simple instructions on one element
  };
  /// A value that goes through memory from one kernel to another.
  struct RefusalNote {
    std::string producer, consumer, reason;
  };
  /// One of the user's operators or inputs.
  struct NodeNote {
    std::string op, location;
    std::vector<int> operands;         ///< positions among the nodes
    std::vector<std::string> kernels;  ///< that compute it
  };

  std::string graph;
  std::vector<KernelNote> kernels;  ///< in running order
  std::vector<RefusalNote> refusals;
  std::vector<NodeNote> nodes;
  std::vector<int> host_calls;  ///< the externals that run, by the host's numbers
};

[[nodiscard]] Explanation explain(const Graph& graph, const Loops& loops, const Partition& partition,
                                  const Schedule& schedule);

}  // namespace axfuse
