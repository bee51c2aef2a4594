#pragma once

#include <variant>
#include <vector>

#include "fuse/costs.h"
#include "fuse/nest.h"
#include "ir/graph.h"

namespace axfuse {

/// The memory of one stored value.
struct Buffer {
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;
  /// The input, external or `Materialize` whose host object this is, or -1 for memory that only kernels see.
  NodeId holder = -1;
  /// Whether its stores write disjoint parts, so that their order is free.
  bool in_pieces = false;
  bool is_input = false;

  [[nodiscard]] bool is_private() const { return holder < 0; }
};

/// A run of an `External` node.
struct HostCall {
  NodeId node = 0;
};

/// Does nothing, and keeps the tasks before it out of the kernels of the tasks after it.
struct Barrier {
  const char* reason = "";
};

struct Task {
  std::variant<Nest, HostCall, Barrier> action;
  std::vector<int> after;  ///< earlier tasks that must have run
};

/// A graph as loop nests over buffers, before any of them share a kernel.
struct Loops {
  Costs costs;
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;
  std::vector<Failure> failures;  ///< by the numbers that checks report
  std::vector<NodeId> holders;    ///< for each node that the host holds, the node whose object it is
  AxisId axis_count = 0;

  AxisId new_axis() { return axis_count++; }
  BufferId add(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<BufferId>(buffers.size()) - 1;
  }
};

/// Gives each stored value its loops, with every recomputed value and view inlined into them.
[[nodiscard]] Loops build_loops(const Graph& graph, const Costs& costs = {});

}  // namespace axfuse
