#pragma once

#include <optional>
#include <set>
#include <vector>

#include "fuse/loops.h"

namespace axfuse {

/// The order among tasks while they are being joined. A set of joined tasks is named by one of them.
class TaskGraph {
 public:
  explicit TaskGraph(const std::vector<Task>& tasks);

  [[nodiscard]] int find(int task);
  [[nodiscard]] int position(int set) const { return sets_[set].position; }
  [[nodiscard]] const std::set<int>& predecessors(int set) const { return sets_[set].before; }

  /// A set that must run after `first` and before `second`, which therefore cannot be joined.
  [[nodiscard]] std::optional<int> between(int first, int second) const;

  /// Joins `second`, which comes later, into `first`.
  void join(int first, int second);

  /// The sets in an order in which they can run, as close to program order as the joins allow.
  [[nodiscard]] std::vector<int> order() const;

 private:
  struct Set {
    int parent = 0;
    int position = 0;
    std::set<int> before, after;
  };

  /// The sets strictly between two others in position that are reachable from `start` along `edges`.
  [[nodiscard]] std::vector<int> reachable(int start, std::set<int> Set::* edges, int first, int second) const;

  std::vector<Set> sets_;
};

}  // namespace axfuse
