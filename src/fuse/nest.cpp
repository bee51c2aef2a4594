#include "fuse/nest.h"

#include <fmt/ranges.h>

#include <functional>

#include "ir/print.h"
#include "ir/support.h"

namespace axfuse {

using Kind = Instr::Kind;

std::vector<Ref> Instr::inputs() const {
  std::vector<Ref> refs = operands;
  for (const Index& index : indices) {
    for (const Index::Term& term : index.terms) refs.push_back(term.ref);
  }
  return refs;
}

int Nest::find(AxisId id) const {
  const auto found = std::ranges::find(axes, id, &Axis::id);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

bool Nest::has(Role role) const { return std::ranges::find(axes, role, &Axis::role) != axes.end(); }

const Size& Nest::extent_of(Ref ref) const {
  return ref < length(axes) ? axes[ref].extent : code[ref].indices.back().offset;
}

double Nest::work() const {
  double total = 1;
  for (const Axis& axis : axes) total *= axis.role == Role::routed ? 1 : estimate(axis.extent);
  return total;
}

const Instr* Nest::panel_load() const {
  const Instr* factor = &code[factors()[1]];
  if (factor->kind == Kind::apply && factor->op == Op::cast) factor = &code[factor->operands[0]];
  return factor->kind == Kind::load ? factor : nullptr;
}

double Nest::cost() const {
  if (is_product()) return 1;
  double total = 0;
  for (const Instr& instr : code) total += axfuse::cost(instr);
  return total;
}

std::vector<AxisSet> dependences(const Nest& nest) {
  std::vector<AxisSet> sets(nest.code.size());
  for (Ref ref = 0; ref < length(nest.code); ++ref) {
    if (ref < length(nest.axes)) sets[ref].set(ref);
    for (const Ref input : nest.code[ref].inputs()) sets[ref] |= sets[input];
  }
  return sets;
}

AxisSet moving_axes(const Instr& access, const std::vector<AxisSet>& varies) {
  AxisSet moving;
  for (const Index::Term& term : access.indices[0].terms) moving |= varies[term.ref];
  return moving;
}

std::vector<bool> needed_for(const Nest& nest, const std::vector<Ref>& roots) {
  std::vector<bool> needed(nest.code.size());
  for (const Ref root : roots) needed[root] = true;
  for (Ref ref = length(nest.code) - 1; ref >= 0; --ref) {
    if (!needed[ref]) continue;
    for (const Ref input : nest.code[ref].inputs()) needed[input] = true;
  }
  return needed;
}

Size volume(const Nest& nest, AxisSet axes) {
  Size total = 1;
  for (int k = 0; k < length(nest.axes); ++k) total *= axes[k] ? nest.axes[k].extent : 1;
  return total;
}

double estimated_volume(const Nest& nest, AxisSet axes) {
  double total = 1;
  for (int k = 0; k < length(nest.axes); ++k) total *= axes[k] ? estimate(nest.axes[k].extent) : 1;
  return total;
}

double cost(const Instr& instr) {
  switch (instr.kind) {
    case Kind::axis:
    case Kind::literal:
      return 0;
    case Kind::digit:
      return 12;
    case Kind::apply:
      return info(instr.op).cost * std::max(1, byte_size(instr.dtype) / 4);
    default:
      return 2;
  }
}

std::string text(const Instr& instr) {
  constexpr std::array kinds = {"axis",     "digit", "bound", "literal", "index", "load",
                                "prefetch", "apply", "store", "limit",   "check"};
  constexpr std::array writes = {"assign", "stream", "combine", "reduce", "accumulate", "scan", "contract"};
  std::string line(instr.kind == Kind::apply ? info(instr.op).name : kinds[static_cast<int>(instr.kind)]);
  line += '.';
  line += info(instr.dtype).name;
  if (instr.wraps) line += " wrapped";
  if (instr.cached) line += " cached";
  if (instr.kind == Kind::literal) line += " " + text(instr.literal);
  if (instr.is_store()) line += fmt::format(" {}", writes[static_cast<int>(instr.write)]);
  if (instr.is_store() && !instr.assigns()) line += fmt::format(" {}", info(instr.op).name);
  for (const Ref operand : instr.operands) line += fmt::format(" %{}", operand);
  if (instr.touches_memory()) line += fmt::format(" b{}", instr.buffer);
  if (!instr.indices.empty()) {
    line += fmt::format(" [{}]", fmt::join(transformed(instr.indices, std::mem_fn(&Index::text)), ", "));
  }
  return line;
}

std::string text(const Nest& nest) {
  constexpr std::array roles = {"parallel", "reduced", "scattered", "scanned", "ragged", "routed"};
  std::string lines = nest.streams == 0 ? "" : fmt::format("streams if {}\n", nest.streams.text());
  for (Ref ref = 0; ref < length(nest.code); ++ref) {
    if (ref < length(nest.axes)) {
      const Axis& axis = nest.axes[ref];
      lines += fmt::format("for %{} < {} ({})\n", ref, axis.extent.text(), roles[static_cast<int>(axis.role)]);
    } else {
      lines += fmt::format("  %{} = {}\n", ref, text(nest.code[ref]));
    }
  }
  return lines;
}

}  // namespace axfuse
