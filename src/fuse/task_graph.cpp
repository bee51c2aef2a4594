#include "fuse/task_graph.h"

#include "ir/support.h"

namespace axfuse {

TaskGraph::TaskGraph(const std::vector<Task>& tasks) : sets_(tasks.size()) {
  for (int task = 0; task < length(tasks); ++task) {
    sets_[task].parent = sets_[task].position = task;
    for (const int earlier : tasks[task].after) {
      sets_[task].before.insert(earlier);
      sets_[earlier].after.insert(task);
    }
  }
}

int TaskGraph::find(int task) {
  while (sets_[task].parent != task) task = sets_[task].parent = sets_[sets_[task].parent].parent;
  return task;
}

std::vector<int> TaskGraph::reachable(int start, std::set<int> Set::* edges, int first, int second) const {
  std::vector<int> found;
  std::set<int> seen;
  const auto visit = [&](int set) {
    for (const int next : sets_[set].*edges) {
      if (position(next) > position(first) && position(next) < position(second) && seen.insert(next).second) {
        found.push_back(next);
      }
    }
  };
  visit(start);
  for (int k = 0; k < length(found); ++k) visit(found[k]);
  return found;
}

std::optional<int> TaskGraph::between(int first, int second) const {
  for (const int set : reachable(first, &Set::after, first, second)) {
    if (sets_[set].after.contains(second)) return set;
  }
  return std::nullopt;
}

void TaskGraph::join(int first, int second) {
  // What `second` needs moves ahead of the joined set, and what needs `first` moves behind it. They trade the positions
  // that they held, so nothing else moves.
  std::vector<int> ahead = reachable(second, &Set::before, first, second);
  std::vector<int> behind = reachable(first, &Set::after, first, second);
  std::vector<int> positions = {position(first), position(second)};
  for (std::vector<int>* moved : {&ahead, &behind}) {
    std::ranges::sort(*moved, {}, [&](int set) { return position(set); });
    for (const int set : *moved) positions.push_back(position(set));
  }
  std::ranges::sort(positions);
  for (int k = 0; k < length(ahead); ++k) sets_[ahead[k]].position = positions[k];
  for (int k = 0; k < length(behind); ++k) sets_[behind[k]].position = positions[ahead.size() + 2 + k];
  sets_[first].position = positions[ahead.size() + (behind.empty() ? 1 : 0)];

  for (const auto& [edges, reverse] : {std::pair(&Set::before, &Set::after), std::pair(&Set::after, &Set::before)}) {
    for (const int other : std::exchange(sets_[second].*edges, {})) {
      (sets_[other].*reverse).erase(second);
      if (other == first) continue;
      (sets_[other].*reverse).insert(first);
      (sets_[first].*edges).insert(other);
    }
  }
  sets_[second].parent = first;
}

std::vector<int> TaskGraph::order() const {
  std::vector<int> sets = filtered(count_to(length(sets_)), [&](int set) { return sets_[set].parent == set; });
  std::ranges::sort(sets, {}, [&](int set) { return position(set); });
  return sets;
}

}  // namespace axfuse
