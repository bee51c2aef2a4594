#include "target/cpu/columns.h"

#include "ir/support.h"

namespace axfuse::cpu {
namespace {

constexpr int fewest_columns = 3;

int64_t offset_of(const Nest& nest, Ref access) { return nest.code[access].indices[0].offset.constant(); }

/// `refs` differ in their offsets alone, and are in the order of those.
void add_runs(const Nest& nest, const LoopPlan& plan, const std::vector<Ref>& refs, std::vector<Columns>& found) {
  const auto offset = [&](int k) { return offset_of(nest, refs[k]); };
  const Instr& any = nest.code[refs[0]];
  const Size stride = any.indices[0].coefficient(plan.vector_axis);
  // A store writes all of its block, and rows that overlap would have to keep their order.
  if (any.is_store() && !provably_le(offset(length(refs) - 1) - offset(0) + 1, stride)) return;
  for (int first = 0, end = 1; first < length(refs); first = end++) {
    while (end < length(refs) && offset(end) - offset(first) < plan.lanes &&
           (!any.is_store() || offset(end) == offset(end - 1) + 1))
      ++end;
    const int count = end - first;
    if (stride == count ? count < 2 : (count < fewest_columns || loads_by_shuffle(any, stride))) continue;
    found.push_back(
        {{refs.begin() + first, refs.begin() + end}, static_cast<int>(offset(end - 1) - offset(first)) + 1});
  }
}

}  // namespace

std::vector<Columns> find_columns(const Nest& nest, const LoopPlan& plan) {
  std::vector<Columns> found;
  if (nest.has(Role::scattered)) return found;
  std::vector<Ref> rest = filtered(count_to(length(nest.code)), [&](Ref ref) {
    const Instr& instr = nest.code[ref];
    return plan.patterns[ref] == Pattern::strided && (!instr.is_store() || instr.assigns()) &&
           instr.dtype != DType::boolean;
  });
  const auto offset = [&](Ref ref) { return offset_of(nest, ref); };
  std::ranges::stable_sort(rest, {}, offset);
  while (!rest.empty()) {
    const Instr& first = nest.code[rest[0]];
    const auto is_beside = [&](Ref ref) {
      const Instr& instr = nest.code[ref];
      return instr.kind == first.kind && instr.buffer == first.buffer &&
             instr.indices[0].terms == first.indices[0].terms;
    };
    const std::vector<Ref> refs = filtered(rest, is_beside);
    std::erase_if(rest, is_beside);
    if (std::ranges::adjacent_find(refs, {}, offset) == refs.end()) add_runs(nest, plan, refs, found);
  }
  return found;
}

void emit_columns(CodeBuilder& code, const Nest& nest, Body& body, const Columns& columns, Ref ref) {
  const auto& [accesses, width] = columns;
  const bool writes = nest.code[ref].is_store();
  if (ref != (writes ? std::ranges::max(accesses) : std::ranges::min(accesses))) return;
  const Address address = body.address(accesses[0]);
  const Lanes& lanes = body.lanes();
  if (writes) {
    const auto written = [&](Ref store) { return code.spread(body.value(nest.code[store].operands[0]), lanes.count); };
    return store_block(code, address, lanes, {lanes.count, width}, transformed(accesses, written), nullptr);
  }
  const std::vector<Value*> vectors = load_block(code, address, lanes, {lanes.count, width});
  for (const Ref load : accesses) body.set_value(load, vectors[offset_of(nest, load) - offset_of(nest, accesses[0])]);
}

}  // namespace axfuse::cpu
