#include "ir/print.h"

#include <fmt/ranges.h>

#include "ir/support.h"

namespace axfuse {
namespace {

std::string map_text(const IndexMap& map) {
  const auto coordinate_text = [](const Affine& coordinate) {
    std::vector<std::string> terms;
    for (int axis = 0; axis < length(coordinate.steps); ++axis) {
      const Size& step = coordinate.steps[axis];
      if (step != 0) terms.push_back(step == 1 ? fmt::format("i{}", axis) : fmt::format("({})*i{}", step.text(), axis));
    }
    if (coordinate.offset != 0 || terms.empty()) terms.push_back(coordinate.offset.text());
    return fmt::format("{}", fmt::join(terms, " + "));
  };
  return fmt::format("[{}]", fmt::join(transformed(map, coordinate_text), ", "));
}

std::string coordinates_text(const std::vector<Coordinate>& coordinates) {
  const auto one = [](const Coordinate& coordinate) {
    constexpr std::array prefixes = {"i", "operand", "wrapped"};
    return fmt::format("{}{}", prefixes[static_cast<int>(coordinate.kind)], coordinate.source);
  };
  return fmt::format("[{}]", fmt::join(transformed(coordinates, one), ", "));
}

struct Printer {
  using Text = std::string;
  Text operator()(const Input&) const { return "input"; }
  Text operator()(const External& p) const { return fmt::format("external[{}]", p.call); }
  Text operator()(const Constant& p) const { return fmt::format("constant[{}]", text(p.value)); }
  Text operator()(const Iota& p) const { return "iota" + map_text({p.value}); }
  Text operator()(const Map& p) const { return Text(info(p.op).name); }
  Text operator()(const View& p) const { return "view" + map_text(p.source); }
  Text operator()(const Reshape&) const { return "reshape"; }
  Text operator()(const Concat& p) const { return fmt::format("concat[{}]", p.axis); }
  Text operator()(const Overlay& p) const { return "overlay" + map_text(p.region); }
  Text operator()(const Gather& p) const { return "gather" + coordinates_text(p.coordinates); }
  Text operator()(const Scatter& p) const {
    return fmt::format("scatter_{}{}", p.combiner ? info(*p.combiner).name : "write", coordinates_text(p.coordinates));
  }
  Text operator()(const Reduce& p) const { return fmt::format("reduce_{}{}", info(p.combiner).name, p.axes); }
  Text operator()(const Contract& p) const { return fmt::format("contract{}", p.axes); }
  Text operator()(const Segments& p) const { return fmt::format("segments_{}", info(p.combiner).name); }
  Text operator()(const Scan& p) const { return fmt::format("scan_{}[{}]", info(p.combiner).name, p.axis); }
  Text operator()(const Check&) const { return "check"; }
  Text operator()(const Materialize& p) const {
    return "materialize" + (p.strides ? text(*p.strides) : (p.row_major ? "[row-major]" : ""));
  }
  Text operator()(const Store&) const { return "store"; }
};

std::string ids_text(const std::vector<NodeId>& ids) {
  return fmt::format("{}", fmt::join(transformed(ids, [](NodeId id) { return fmt::format("%{}", id); }), ", "));
}

}  // namespace

std::string text(Literal literal) {
  return std::visit([](auto number) { return fmt::format("{}", number); }, literal);
}

std::string text(const Node& node) {
  const HostValue* held = node.host_value();
  const bool tensor = held == nullptr || held->kind == HostValue::Kind::tensor;
  return fmt::format("{}({}): {}{}", std::visit(Printer{}, node.primitive), ids_text(node.operands),
                     tensor ? info(node.dtype).name : "object", tensor ? text(node.shape) : "");
}

std::string text(const Graph& graph) {
  std::string lines;
  for (NodeId id = 0; id < length(graph.nodes); ++id) lines += fmt::format("%{} = {}\n", id, text(graph[id]));
  return lines + fmt::format("return {}\n", ids_text(graph.outputs));
}

}  // namespace axfuse
