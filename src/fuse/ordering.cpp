#include "fuse/ordering.h"

#include "ir/support.h"

namespace axfuse {

namespace {

// Past both of these, readers follow a barrier and not each writer, so the links stay linear in number.
constexpr size_t direct_readers = 4;
constexpr size_t direct_writers = 16;

}  // namespace

int Ordering::append(Task task, const std::vector<BufferId>& reads, const std::vector<BufferId>& writes) {
  history_.resize(loops_.buffers.size());
  for (const BufferId buffer : reads) {
    History& history = history_[buffer];
    if (history.readers.size() < direct_readers || history.writers.size() <= direct_writers) continue;
    loops_.tasks.push_back({Barrier{"a value with many pieces and many readers is finished first"}, history.writers});
    history.writers = {length(loops_.tasks) - 1};
  }
  const int id = length(loops_.tasks);
  const auto follow = [&](const std::vector<int>& tasks) {
    task.after.insert(task.after.end(), tasks.begin(), tasks.end());
  };
  for (const BufferId buffer : reads) {
    follow(history_[buffer].writers);
    history_[buffer].readers.push_back(id);
    if (history_[buffer].may_alias) before_input_writes_.push_back(id);
  }
  for (const BufferId buffer : writes) {
    History& history = history_[buffer];
    follow(std::exchange(history.readers, {}));
    if (!loops_.buffers[buffer].in_pieces) follow(std::exchange(history.writers, {}));
    history.writers.push_back(id);
  }
  std::erase_if(task.after, [&](int earlier) { return earlier < 0 || earlier == id; });
  std::ranges::sort(task.after);
  task.after.erase(std::unique(task.after.begin(), task.after.end()), task.after.end());
  loops_.tasks.push_back(std::move(task));
  return id;
}

int Ordering::barrier_before_writing_inputs() {
  if (!before_input_writes_.empty()) {
    before_input_writes_.push_back(last_barrier_);
    last_barrier_ =
        append({Barrier{"an input is written only after all that could fail"}, std::exchange(before_input_writes_, {})},
               {}, {});
  }
  return last_barrier_;
}

void Ordering::add_nest(Nest nest) {
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  std::vector<int> after = {last_ordered_call_};
  bool checks = false;
  for (const Instr& instr : nest.code) {
    checks |= instr.kind == Instr::Kind::check;
    if (!instr.touches_memory()) continue;
    add_unique(instr.is_store() ? writes : reads, instr.buffer);
    if (instr.is_store() && loops_.buffers[instr.buffer].is_input) after.push_back(barrier_before_writing_inputs());
  }
  const int id = append({std::move(nest), after}, reads, writes);
  if (checks && !loops_.costs.failure_is_fatal) before_input_writes_.push_back(id);
}

void Ordering::add_host_call(NodeId node, const std::vector<BufferId>& reads, BufferId result) {
  const External& external = *graph_[node].as<External>();
  Task task{HostCall{node}, {last_host_call_}};
  if (external.mutates) {
    for (; last_mutating_call_ < length(loops_.tasks); ++last_mutating_call_) task.after.push_back(last_mutating_call_);
  }
  last_host_call_ = append(std::move(task), reads, {result});
  history_[result].may_alias = external.aliases;
  if (external.ordered || external.mutates) last_ordered_call_ = last_host_call_;
  before_input_writes_.push_back(last_host_call_);
}

}  // namespace axfuse
