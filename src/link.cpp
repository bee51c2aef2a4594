#include "link.h"

#include <map>

#include "ir/support.h"

namespace axfuse {
namespace {

Size span_in_bytes(const Buffer& buffer) {
  Size last;
  for (int k = 0; k < length(buffer.shape); ++k) last += (buffer.shape[k] - 1) * buffer.strides[k];
  return (last + 1) * byte_size(buffer.dtype);
}

std::string describe(const Origin& origin) {
  return origin.location.empty() ? origin.op : fmt::format("{} ({})", origin.op, origin.location);
}

/// Allocating on a device takes about half as long as a launch, so small buffers share allocations of up to this size.
constexpr int64_t slab_bytes = 1 << 20;
constexpr int64_t slab_alignment = 512;

class Linker {
 public:
  Linker(const Schedule& schedule, const Graph& graph, const Loops& loops)
      : schedule_(schedule),
        graph_(graph),
        loops_(loops),
        pending_(graph.assumptions),
        defined_(graph.symbol_count),
        buffer_of_(graph.nodes.size(), -1),
        object_last_use_(graph.nodes.size(), -1),
        buffer_last_use_(loops.buffers.size(), -1),
        present_(loops.buffers.size()) {}

  Program link() && {
    program_.object_count = length(graph_.nodes);
    find_last_uses();
    if (loops_.costs.accelerator) plan_slabs();
    receive_inputs();
    choose_threads();
    for (int step = 0; step < length(schedule_.steps); ++step) {
      std::visit([&](const auto& action) { add(action, step); }, schedule_.steps[step]);
    }
    for (const NodeId output : graph_.outputs) {
      program_.outputs.push_back(loops_.holders[output]);
      make_present(buffer_of_[loops_.holders[output]]);
    }
    program_.failures = loops_.failures;

    program_.symbol_count = graph_.symbol_count;
    program_.buffer_count = length(loops_.buffers);
    program_.block_count = length(block_sizes_);
    return std::move(program_);
  }

 private:
  /// Where a private buffer is in one of the device's allocations.
  struct SlabPlace {
    NodeId object = 0;
    BufferId first = 0;  ///< the buffer that the allocation starts with
    int64_t offset = 0;
  };

  [[nodiscard]] std::vector<NodeId> operands_of(const HostCall& call) const {
    return transformed(graph_[call.node].operands, [&](NodeId id) { return loops_.holders[id]; });
  }

  void find_last_uses() {
    for (BufferId buffer = 0; buffer < length(loops_.buffers); ++buffer) {
      const NodeId holder = loops_.buffers[buffer].holder;
      if (holder < 0) continue;
      buffer_of_[holder] = buffer;
      present_[buffer] = graph_[holder].host_value() != nullptr;
    }
    for (int step = 0; step < length(schedule_.steps); ++step) {
      if (const auto* call = std::get_if<HostCall>(&schedule_.steps[step])) {
        object_last_use_[call->node] = step;
        for (const NodeId operand : operands_of(*call)) object_last_use_[operand] = step;
        continue;
      }
      for (const BufferId buffer : std::get<PlannedKernel>(schedule_.steps[step]).buffers) {
        buffer_last_use_[buffer] = step;
        if (!loops_.buffers[buffer].is_private()) object_last_use_[loops_.buffers[buffer].holder] = step;
      }
    }
    for (const NodeId output : graph_.outputs) object_last_use_[loops_.holders[output]] = length(schedule_.steps);
  }

  /// Only the host's allocator knows when queued kernels have finished with a device's memory, so none is used twice.
  void plan_slabs() {
    std::optional<SlabPlace> room;
    for (const auto& step : schedule_.steps) {
      const auto* planned = std::get_if<PlannedKernel>(&step);
      if (planned == nullptr) continue;
      for (const BufferId id : planned->buffers) {
        if (!loops_.buffers[id].is_private() || slab_places_.contains(id)) continue;
        const Size bytes = max(span_in_bytes(loops_.buffers[id]), 0);
        const bool is_small = bytes.is_static() && bytes.constant() <= slab_bytes / 4;
        const bool shares = is_small && room && room->offset + bytes.constant() <= slab_bytes;
        const SlabPlace place = slab_places_[id] = shares ? *room : SlabPlace{program_.object_count++, id};
        const Size end = slab_sizes_[place.first] = bytes + place.offset;
        if (is_small) room = {place.object, place.first, ceil_div(end, slab_alignment).constant() * slab_alignment};
        object_last_use_.resize(program_.object_count, -1);
        object_last_use_[place.object] = std::max(object_last_use_[place.object], buffer_last_use_[id]);
      }
    }
  }

  void receive_inputs() {
    std::vector<bool> written(graph_.nodes.size());
    for (NodeId id = 0; id < length(graph_.nodes); ++id) {
      if (graph_[id].is<Input>()) program_.inputs.push_back(id);
      if (!graph_[id].is<Store>()) continue;
      written[graph_[id].operands[0]] = true;
      program_.written_inputs.push_back(position_of(program_.inputs, graph_[id].operands[0]));
    }
    // Integers come first, since a tensor's size may be spelled with them.
    for (const HostValue::Kind kind : {HostValue::Kind::integer, HostValue::Kind::tensor}) {
      for (const NodeId id : program_.inputs) {
        if (graph_[id].host_value()->kind == kind)
          receive(id, "input " + graph_.origins[graph_[id].origin].op, written[id]);
      }
    }
    verify_what_is_known();
    if (program_.written_inputs.empty()) return;
    // Nothing guards that inputs which were apart when they were traced still are.
    Program::Isolate isolate{{}, !graph_.guarded};
    for (const NodeId id : program_.inputs) {
      if (graph_[id].host_value()->kind != HostValue::Kind::tensor) continue;
      const Buffer& buffer = loops_.buffers[buffer_of_[id]];
      isolate.inputs.push_back({id, buffer_of_[id], buffer.dtype, buffer.strides, span_in_bytes(buffer), written[id]});
    }
    program_.steps.emplace_back(std::move(isolate));
  }

  void choose_threads() {
    Size cost;
    for (const auto& step : schedule_.steps) {
      const auto* planned = std::get_if<PlannedKernel>(&step);
      const auto* kernel = planned == nullptr ? nullptr : std::get_if<Kernel>(&planned->kernel);
      if (kernel == nullptr) continue;
      for (const Sweep& sweep : kernel->phases[Kernel::main]) cost += sweep.cost;
    }
    if (cost.is_static() ? ThreadTrials::is_doubtful(cost.constant()) : is_known(cost))
      program_.steps.emplace_back(Program::ChooseThreads{cost});
  }

  [[nodiscard]] bool is_known(const Size& size) const {
    std::vector<int> symbols;
    size.collect_symbols(symbols);
    return std::ranges::all_of(symbols, [&](int symbol) { return defined_[symbol]; });
  }

  void receive(NodeId id, std::string name, bool written) {
    const Node& node = graph_[id];
    const HostValue& held = *node.host_value();
    const BufferId buffer = buffer_of_[id];
    if (held.kind == HostValue::Kind::opaque) return;
    // A view that the host takes of a result relies on its strides, as a kernel does.
    const bool addressed =
        buffer_last_use_[buffer] >= 0 || held.viewed ||
        (node.is<Input>() && held.kind == HostValue::Kind::tensor && !program_.written_inputs.empty());
    Program::Receive step{id, addressed ? buffer : -1, held, node.dtype, node.shape, {}, written, std::move(name)};
    Shape sizes = held.kind == HostValue::Kind::integer ? Shape{held.value} : node.shape;
    sizes.insert(sizes.end(), held.strides.begin(), held.strides.end());
    for (int k = 0; k < length(sizes); ++k) {
      const std::optional<int> symbol = sizes[k].as_symbol();
      if (!symbol || defined_[*symbol]) continue;
      defined_[*symbol] = true;
      step.definitions.emplace_back(*symbol, k);
    }
    // Tracing may have replaced a data-dependent size by one that an assertion equates it with.
    const bool data_dependent = node.is<External>() && node.as<External>()->ordered;
    if (addressed || data_dependent || (node.is<Input>() && !graph_.guarded) || !step.definitions.empty())
      program_.steps.emplace_back(std::move(step));
  }

  void verify_what_is_known() {
    std::erase_if(pending_, [&](const Assumption& assumption) {
      if (!is_known(assumption.left - assumption.right)) return false;
      program_.steps.emplace_back(
          Program::Verify{assumption.left, assumption.right,
                          describe(graph_.origins[assumption.origin]) + ": " + assumption.complaint, assumption.error});
      return true;
    });
  }

  /// Takes the free block that is closest in size, so that blocks grow as little as they can.
  int take_block(double bytes) {
    auto best = free_blocks_.lower_bound(bytes);
    if (best == free_blocks_.end() && !free_blocks_.empty()) --best;
    const int block = best == free_blocks_.end() ? length(block_sizes_) : free_blocks_.extract(best).mapped();
    block_sizes_.resize(std::max(length(block_sizes_), block + 1));
    block_sizes_[block] = std::max(block_sizes_[block], bytes);
    return block;
  }

  void make_present(BufferId id) {
    if (present_[id]) return;
    present_[id] = true;
    const Buffer& buffer = loops_.buffers[id];
    const Size bytes = span_in_bytes(buffer);
    if (!buffer.is_private()) {
      const Node& tensor = graph_[buffer.holder];
      program_.steps.emplace_back(
          Program::AllocateTensor{buffer.holder, id, buffer.dtype, tensor.shape, *tensor.as<Materialize>()->strides});
    } else if (loops_.costs.accelerator) {
      const auto [object, first, offset] = slab_places_.at(id);
      program_.steps.push_back(first == id ? Program::AllocateTensor{object, id, DType::uint8, {slab_sizes_[id]}, {1}}
                                           : Program::Step(Program::Carve{id, first, offset}));
    } else {
      program_.steps.emplace_back(Program::AllocateBlock{block_of_[id] = take_block(estimate(bytes)), id, bytes});
    }
  }

  void release_if_last(NodeId object, int step) {
    if (object_last_use_[object] != step) return;
    object_last_use_[object] = -1;
    program_.steps.emplace_back(Program::Release{object});
  }

  void add(const PlannedKernel& planned, int step) {
    for (const BufferId buffer : planned.buffers) make_present(buffer);
    std::visit([&](const auto& kernel) { program_.steps.emplace_back(kernel); }, planned.kernel);
    for (const BufferId buffer : planned.buffers) {
      if (!loops_.buffers[buffer].is_private()) {
        release_if_last(loops_.buffers[buffer].holder, step);
      } else if (loops_.costs.accelerator) {
        release_if_last(slab_places_.at(buffer).object, step);
      } else if (buffer_last_use_[buffer] == step) {
        free_blocks_.emplace(block_sizes_[block_of_[buffer]], block_of_[buffer]);
      }
    }
  }

  void add(const HostCall& call, int step) {
    const Node& node = graph_[call.node];
    const std::vector<NodeId> operands = operands_of(call);
    for (const NodeId operand : operands) make_present(buffer_of_[operand]);  // an empty tensor has no kernel
    program_.steps.emplace_back(Program::CallHost{node.as<External>()->call, operands, call.node});
    receive(call.node, "the result of " + describe(graph_.origins[node.origin]), false);
    if (node.as<External>()->ordered) verify_what_is_known();
    for (const NodeId operand : operands) release_if_last(operand, step);
    release_if_last(call.node, step);
  }

  const Schedule& schedule_;
  const Graph& graph_;
  const Loops& loops_;
  Program program_;
  std::vector<Assumption> pending_;
  std::vector<bool> defined_;
  std::vector<BufferId> buffer_of_;
  std::vector<int> object_last_use_;
  std::vector<int> buffer_last_use_;
  std::vector<bool> present_;
  std::map<BufferId, int> block_of_;
  std::map<BufferId, SlabPlace> slab_places_;
  std::map<BufferId, Size> slab_sizes_;  ///< by the first buffer
  std::vector<double> block_sizes_;
  std::multimap<double, int> free_blocks_;
};

}  // namespace

Program link(const Schedule& schedule, const Graph& graph, const Loops& loops) {
  return Linker(schedule, graph, loops).link();
}

}  // namespace axfuse
