#include "lower/lower.h"

#include "ir/support.h"
#include "lower/rules.h"

namespace axfuse {
namespace {

const std::map<std::string, Rule>& all_rules() {
  static const Rules rules = [] {
    Rules table;
    for (const auto add : {add_arithmetic_rules, add_math_rules,          add_special_rules,   add_scan_rules,
                           add_activation_rules, add_creation_rules,      add_view_rules,      add_assembly_rules,
                           add_gather_rules,     add_scatter_rules,       add_reduction_rules, add_normalization_rules,
                           add_pooling_rules,    add_embedding_bag_rules, add_product_rules,   add_convolution_rules,
                           add_attention_rules,  add_loss_rules,          add_ranking_rules,   add_sampling_rules}) {
      add(table);
    }
    return table;
  }();
  return rules.by_name();
}

NodeId conform(const Tensor& value, const TensorType& type) {
  const Tensor cast = value.to(type.dtype);
  return (cast.rank() == length(type.shape) ? cast.expand(type.shape) : cast.reshape(type.shape)).id();
}

Lowered apply(const Rule& rule, Call& call) {
  // The result types already say what these ask for.
  call.ignore({"device", "dtype", "keepdim", "layout", "memory_format", "non_blocking", "pin_memory", "size"});
  const Outputs outputs = rule(call);
  if (const auto name = call.unread_argument()) throw Unsupported(fmt::format("argument `{}` is not lowered", *name));
  return transformed(count_to(length(call.results())), [&](int k) -> std::optional<NodeId> {
    if (!call.wants(k)) return std::nullopt;
    const std::optional<Tensor> output = k < length(outputs) ? outputs[k] : std::nullopt;
    if (!output) throw Unsupported(fmt::format("result {} is not lowered", k));
    return conform(*output, call.result(k));
  });
}

}  // namespace

void Rules::insert(const std::string& name, Rule rule) {
  if (!rules_.emplace(name, std::move(rule)).second) fail("two rules for {}", name);
}

std::variant<Lowered, Fallback> lower(Call& call, Objection objection) {
  const auto found = all_rules().find(call.op());
  if (found == all_rules().end()) return Fallback{"no lowering"};
  Graph& graph = *call.site().graph;
  const size_t node_count = graph.nodes.size();
  const size_t assumption_count = graph.assumptions.size();
  try {
    Lowered lowered = apply(found->second, call);
    for (size_t id = node_count; objection != nullptr && id < graph.nodes.size(); ++id) {
      if (const auto reason = objection(graph.nodes[id], graph)) throw Unsupported(*reason);
    }
    return lowered;
  } catch (const Unsupported& unsupported) {
    graph.nodes.resize(node_count);
    graph.assumptions.resize(assumption_count);
    return Fallback{unsupported.what()};
  }
}

std::vector<std::string> lowered_operators() {
  return transformed(all_rules(), [](const auto& entry) { return entry.first; });
}

}  // namespace axfuse
