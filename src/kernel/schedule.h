#pragma once

#include <set>
#include <variant>

#include "fuse/partition.h"
#include "ir/launch.h"

namespace axfuse {

/// A kernel with what its users and the memory plan need to know of it.
struct PlannedKernel {
  std::variant<Kernel, std::shared_ptr<const DeviceKernel>> kernel;
  std::string name;
  std::vector<std::string> operators;  ///< the user's, each once, in program order
  std::vector<BufferId> buffers;       ///< that it reads or writes outside its scratch memory
  std::string listing;                 ///< its loops or source, for people
};

/// A partition as kernels and host calls in running order.
struct Schedule {
  std::vector<std::variant<PlannedKernel, HostCall>> steps;
  std::vector<Nest> functions;  ///< that sweeps call, as `extract_functions` describes
  std::vector<int> step_of;     ///< for each step of the partition that is a group
};

/// For each step of the partition, the private buffers that no other step touches.
[[nodiscard]] std::vector<std::vector<BufferId>> find_scratch(const Partition& partition,
                                                              const std::vector<Buffer>& buffers);

[[nodiscard]] std::vector<std::string> operators_of(const std::set<int>& origins, const Graph& graph);

/// A C identifier that is the same for equal kernels.
[[nodiscard]] std::string kernel_name(const std::vector<std::string>& operators, const std::string& code);

}  // namespace axfuse
