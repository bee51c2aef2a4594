#pragma once

#include "fuse/loops.h"

namespace axfuse {

/// Appends tasks in program order and works out which earlier ones each must follow.
class Ordering {
 public:
  Ordering(const Graph& graph, Loops& loops) : graph_(graph), loops_(loops) {}

  void add_nest(Nest nest);
  void add_host_call(NodeId node, const std::vector<BufferId>& reads, BufferId result);

 private:
  struct History {
    std::vector<int> writers;
    std::vector<int> readers;  ///< since the last write
    bool may_alias = false;
  };

  int append(Task task, const std::vector<BufferId>& reads, const std::vector<BufferId>& writes);
  int barrier_before_writing_inputs();

  const Graph& graph_;
  Loops& loops_;
  std::vector<History> history_;
  /// Checks, host calls and readers of possible aliases, which a write to the caller's tensors waits for.
  std::vector<int> before_input_writes_;
  int last_barrier_ = -1;
  int last_host_call_ = -1;
  int last_ordered_call_ = -1;
  int last_mutating_call_ = 0;
};

}  // namespace axfuse
