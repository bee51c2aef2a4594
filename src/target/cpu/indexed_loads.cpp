#include "target/cpu/indexed_loads.h"

#include "ir/support.h"

namespace axfuse::cpu {

bool is_known_digit(const Nest& nest, Ref ref, int vector_axis) {
  const Instr& instr = nest.code[ref];
  const Size& extent = nest.axes[vector_axis].extent;
  const auto is_constant = [](const Index& index) {
    return index.offset.is_static() && std::ranges::all_of(index.terms, &Size::is_static, &Index::Term::coefficient);
  };
  return instr.kind == Instr::Kind::digit && instr.inputs() == std::vector{vector_axis} && extent.is_static() &&
         extent.constant() <= longest_unrolled_loop && std::ranges::all_of(instr.indices, is_constant);
}

bool is_known_shuffle(const Nest& nest, Ref load, const std::vector<AxisSet>& varies, int vector_axis) {
  if (nest.code[load].kind != Instr::Kind::load) return false;
  int64_t span = 1;
  for (const auto& [ref, coefficient] : nest.code[load].indices[0].terms) {
    if (!varies[ref][vector_axis]) continue;
    if (!coefficient.is_static() || (ref != vector_axis && !is_known_digit(nest, ref, vector_axis))) return false;
    span += std::abs(coefficient.constant()) * (nest.extent_of(ref).hint() - 1);
  }
  return span <= shuffled_span_limit;
}

int table_in_registers(const Nest& nest, Ref load, const std::vector<AxisSet>& varies, int vector_axis,
                       const Machine& machine) {
  constexpr int64_t table_registers = 4;
  const Instr& instr = nest.code[load];
  if (instr.kind != Instr::Kind::load || byte_size(instr.dtype) != 4 || machine.vector_bytes < 32) return 0;
  const auto terms =
      filtered(instr.indices[0].terms, [&](const Index::Term& term) { return varies[term.ref][vector_axis]; });
  if (terms.size() != 1 || terms[0].coefficient != 1 || nest.code[terms[0].ref].kind != Instr::Kind::bound) return 0;
  const Size& entries = nest.extent_of(terms[0].ref);
  return entries.is_static() && entries.constant() <= table_registers * machine.lanes()
             ? static_cast<int>(entries.constant())
             : 0;
}

}  // namespace axfuse::cpu
