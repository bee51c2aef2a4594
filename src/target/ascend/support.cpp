#include "target/ascend/support.h"

#include "ir/support.h"
#include "target/ascend/instructions.h"

namespace axfuse::ascend {
namespace {

bool has_instructions_for(Op op, DType dtype) {
  if (info(op).domain == Domain::library) return op == Op::exp || op == Op::log || op == Op::tanh || op == Op::erf;
  // The chip's own remainder rounds the quotient first, which is not exact.
  return op != Op::rem || !is_float(dtype);
}

}  // namespace

std::optional<std::string> objection_to(const Node& node, const Graph& graph) {
  const auto* scatter = node.as<Scatter>();
  const auto is_double = [&](NodeId id) { return graph[id].dtype == DType::float64; };
  if ((node.is<Map, Reduce>() || (scatter != nullptr && scatter->combiner)) &&
      (node.dtype == DType::float64 || std::ranges::any_of(node.operands, is_double))) {
    return "Ascend has no float64 arithmetic";
  }
  if (const auto* map = node.as<Map>(); map != nullptr && !has_instructions_for(map->op, node.dtype))
    return fmt::format("Ascend has no vector instruction for {}", info(map->op).name);
  if (node.is<Scan>()) return "Ascend has no vector instruction for a running total";
  if (node.is<Segments>()) return "Ascend's tiles cannot have rows of different lengths";
  if (scatter == nullptr || !scatter->combiner) return std::nullopt;
  if (*scatter->combiner != Op::add) return "on Ascend a scatter combines only by adding";
  if ((atomically_added & set_of(node.dtype)) == 0)
    return fmt::format("on Ascend a scatter cannot add {}", info(node.dtype).name);
  return std::nullopt;
}

}  // namespace axfuse::ascend
