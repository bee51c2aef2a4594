#include "explain.h"

#include <map>

#include "ir/print.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// What the nests of one kernel add up to.
struct Tally {
  std::set<int> origins;
  std::map<std::pair<BufferId, bool>, Size> elements;  ///< by buffer and whether they are written
  Size operations;

  void add(const Nest& nest) {
    origins.insert(nest.origins.begin(), nest.origins.end());
    const std::vector<AxisSet> varies = dependences(nest);
    for (Ref ref = 0; ref < length(nest.code); ++ref) {
      const Instr& instr = nest.code[ref];
      const Size count = volume(nest, varies[ref]);
      if (instr.touches_memory()) elements[{instr.buffer, instr.is_store()}] += count;
      if (instr.kind == Instr::Kind::apply) operations += count * static_cast<int64_t>(info(instr.op).cost);
      // A product adds in the instruction that multiplies.
      if (instr.is_store() && !instr.assigns() && !nest.is_product()) operations += count;
    }
  }
};

Explanation::KernelNote note_of(const PlannedKernel& planned, const Tally& tally, const Graph& graph,
                                const Loops& loops) {
  Explanation::KernelNote note{planned.name, planned.operators, {}, planned.listing};
  note.operations = tally.operations;
  for (const int origin : tally.origins) {
    if (!graph.origins[origin].location.empty()) add_unique(note.locations, graph.origins[origin].location);
  }
  for (const auto& [access, count] : tally.elements) {
    if (!contains(planned.buffers, access.first)) continue;
    const Buffer& buffer = loops.buffers[access.first];
    (access.second ? note.writes : note.reads).emplace_back(buffer.dtype, buffer.shape);
    note.bytes.push_back(min(count, product(buffer.shape)) * byte_size(buffer.dtype));
  }
  return note;
}

/// The graph by the user's operators. One that only makes views or constants is left out, and its users read past it.
std::vector<Explanation::NodeNote> nodes_of(const Graph& graph, std::map<int, std::vector<std::string>> kernels) {
  std::vector<Explanation::NodeNote> notes;
  std::map<int, int> note_of_origin;
  std::vector<std::vector<int>> sources(graph.nodes.size());
  for (NodeId id = 0; id < length(graph.nodes); ++id) {
    const Node& node = graph[id];
    for (const NodeId operand : node.operands) {
      for (const int source : sources[operand]) add_unique(sources[id], source);
    }
    if (node.is<Constant, Iota, View, Reshape, Materialize>()) continue;
    const auto [entry, is_new] = note_of_origin.try_emplace(node.origin, length(notes));
    const auto& [op, location] = graph.origins[node.origin];
    if (is_new) notes.push_back({op, location, {}, kernels[node.origin]});
    for (const int source : std::exchange(sources[id], {entry->second})) {
      if (source != entry->second) add_unique(notes[entry->second].operands, source);
    }
  }
  return notes;
}

}  // namespace

Explanation explain(const Graph& graph, const Loops& loops, const Partition& partition, const Schedule& schedule) {
  std::vector<Tally> tallies(schedule.steps.size());
  for (int step = 0; step < length(partition.steps); ++step) {
    const auto* group = std::get_if<Group>(&partition.steps[step].action);
    if (group == nullptr) continue;
    for (const Member& member : group->members) tallies[schedule.step_of[step]].add(member.nest);
  }

  Explanation explanation{text(graph)};
  std::map<int, std::vector<std::string>> kernels;
  for (int step = 0; step < length(schedule.steps); ++step) {
    if (const auto* planned = std::get_if<PlannedKernel>(&schedule.steps[step])) {
      explanation.kernels.push_back(note_of(*planned, tallies[step], graph, loops));
      for (const int origin : tallies[step].origins) add_unique(kernels[origin], planned->name);
    } else {
      explanation.host_calls.push_back(graph[std::get<HostCall>(schedule.steps[step]).node].as<External>()->call);
    }
  }
  explanation.nodes = nodes_of(graph, std::move(kernels));
  const auto name = [&](int group) { return std::get<PlannedKernel>(schedule.steps[schedule.step_of[group]]).name; };
  for (const auto& [producer, consumer, reason] : partition.refusals) {
    if (schedule.step_of[producer] == schedule.step_of[consumer]) continue;
    explanation.refusals.push_back({name(producer), name(consumer), reason});
  }
  return explanation;
}

}  // namespace axfuse
