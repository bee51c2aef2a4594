#include "fuse/nest_builder.h"

#include "fuse/digits.h"
#include "ir/support.h"

namespace axfuse {

using Kind = Instr::Kind;

NestBuilder::NestBuilder(std::vector<Axis> axes) {
  nest_.code.resize(axes.size());
  nest_.axes = std::move(axes);
}

Ref NestBuilder::add(Instr instr) {
  const Ref next = length(nest_.code);
  if (!instr.is_store()) {
    const auto [entry, is_new] = known_.try_emplace(text(instr), next);
    if (!is_new) return entry->second;
  }
  nest_.code.push_back(std::move(instr));
  return next;
}

std::optional<Index> NestBuilder::as_index(Ref value) const {
  const Instr& instr = nest_.code[value];
  if (instr.dtype != DType::int64) return std::nullopt;
  if (instr.kind == Kind::literal) return Index{std::get<int64_t>(instr.literal)};
  return instr.kind == Kind::index ? std::optional(instr.indices[0]) : std::nullopt;
}

bool NestBuilder::within(const Index& index, const Size& low, const Size& high) const {
  const auto ragged = [&](Ref ref) { return ref < length(nest_.axes) && nest_.axes[ref].role == Role::ragged; };
  if (std::ranges::any_of(index.terms, ragged, &Index::Term::ref)) return false;
  // Tensor values wrap, and the range of one with huge coefficients would too.
  const auto modest = [](const Size& size) { return size.constant() == static_cast<int32_t>(size.constant()); };
  if (!modest(index.offset) || !std::ranges::all_of(index.terms, modest, &Index::Term::coefficient)) return false;
  const std::optional<Range> range = range_of(nest_, index);
  return range && provably_le(low, range->low) && provably_le(range->high, high);
}

Ref NestBuilder::literal(Literal value, DType dtype) {
  return add({.kind = Kind::literal, .dtype = dtype, .literal = convert(value, dtype)});
}

Ref NestBuilder::index_value(const Index& index, DType dtype) {
  if (index.terms.empty() && index.offset.is_static()) return literal(index.offset.constant(), dtype);
  return add({.kind = Kind::index, .dtype = dtype, .indices = {index}});
}

Ref NestBuilder::load(BufferId buffer, DType dtype, std::vector<Index> indices) {
  return add({.kind = Kind::load, .dtype = dtype, .indices = std::move(indices), .buffer = buffer});
}

std::optional<Ref> NestBuilder::fold(Op op, const std::vector<Ref>& operands, DType dtype) {
  const Instr& first = nest_.code[operands.front()];
  const Instr& last = nest_.code[operands.back()];
  if (first.kind != Kind::literal) return std::nullopt;
  const Literal a = first.literal;
  const Literal b = last.literal;
  if (op == Op::select) return operands[as_double(a) != 0 ? 1 : 2];
  if (last.kind != Kind::literal) return std::nullopt;
  if (op == Op::cast) return literal(a, dtype);
  if (op == Op::abs && is_float(dtype)) return literal(std::abs(as_double(a)), dtype);
  if (op == Op::bit_and) return literal(std::get<int64_t>(a) & std::get<int64_t>(b), dtype);
  if (info(op).domain != Domain::compare) return std::nullopt;
  return literal(int64_t{op == Op::eq ? a == b : (op == Op::ne ? a != b : (op == Op::lt ? a < b : a <= b))}, dtype);
}

Ref NestBuilder::apply(Op op, std::vector<Ref> operands, DType dtype) {
  if (const std::optional<Ref> known = fold(op, operands, dtype)) return *known;
  if (const Instr& inner = nest_.code[operands[0]];
      op == Op::cast && inner.kind == Kind::apply && inner.op == Op::cast) {
    // Every type holds 0 and 1, and every float each 8-bit integer.
    const Ref source = inner.operands[0];
    const bool is_exact = byte_size(this->dtype(source)) == 1 && is_float(inner.dtype) && is_float(dtype);
    if (is_exact || this->dtype(source) == DType::boolean) operands = {source};
  }
  // Arithmetic on positions stays an index, so that a gather by `arange` is an ordinary access.
  const std::optional<Index> a = as_index(operands.front());
  const std::optional<Index> b = as_index(operands.back());
  if (a && b) {
    if (op == Op::add) return index_value(*a + *b);
    if (op == Op::sub) return index_value(*a + *b * -1);
    if (op == Op::mul && b->terms.empty()) return index_value(*a * b->offset);
    if (info(op).domain == Domain::compare && within(*a, INT32_MIN, INT32_MAX) && within(*b, INT32_MIN, INT32_MAX))
      operands = {index_value(*a, DType::int32), index_value(*b, DType::int32)};
    if (op == Op::cast && dtype == DType::int32) return index_value(*a, dtype);
    if (op == Op::cast && is_float(dtype) && within(*a, INT32_MIN, INT32_MAX))
      operands = {index_value(*a, DType::int32)};
  }
  return add({.kind = Kind::apply, .dtype = dtype, .operands = std::move(operands), .op = op});
}

Index NestBuilder::digit(const Index& position, const Size& divisor, const Size& extent, bool wraps) {
  if (extent == 1) return {};
  if (auto linear = linear_digit(nest_, position, divisor, wraps ? std::optional(extent) : std::nullopt))
    return *linear;
  return Index::of(add({.kind = Kind::digit, .indices = {position, {divisor}, {extent}}, .wraps = wraps}));
}

Index NestBuilder::bound(Ref value, const Size& extent, bool wraps) {
  if (extent == 1) return {};
  if (const std::optional<Index> index = as_index(value); index && within(*index, 0, extent - 1)) return *index;
  return Index::of(add({.kind = Kind::bound, .operands = {value}, .indices = {{extent}}, .wraps = wraps}));
}

void NestBuilder::store(BufferId buffer, std::vector<Index> indices, Ref value, Write write, Op op) {
  add({Kind::store, dtype(value), {value}, std::move(indices), buffer, op, write});
}

void NestBuilder::check(int failure, Ref bad, Ref value) {
  add({.kind = Kind::check, .operands = {bad, value}, .indices = {{failure}}});
}

void NestBuilder::limit(Ref count) { add({.kind = Kind::limit, .operands = {count}}); }

void NestBuilder::credit(int origin) { add_unique(nest_.origins, origin); }

std::vector<Ref> NestBuilder::copy(const Nest& source, const std::vector<Index>& positions, const Hook& hook) {
  for (const int origin : source.origins) credit(origin);
  if (source.routing) nest_.routing = source.routing;
  if (source.streams != 0) nest_.streams = source.streams;
  std::vector<Ref> values(source.code.size(), -1);
  std::vector<Index> indices = positions;
  indices.resize(source.code.size());
  for (Ref ref = length(source.axes); ref < length(source.code); ++ref) {
    Instr instr = source.code[ref];
    for (Ref& operand : instr.operands) operand = values[operand];
    for (Index& index : instr.indices) {
      Index translated{index.offset};
      for (const Index::Term& term : index.terms) translated = translated + indices[term.ref] * term.coefficient;
      index = std::move(translated);
    }
    if (const std::optional<Ref> replacement = hook ? hook(instr, ref) : std::nullopt) {
      values[ref] = *replacement;
    } else if (instr.kind == Kind::digit) {
      indices[ref] = digit(instr.indices[0], instr.indices[1].offset, instr.indices[2].offset, instr.wraps);
    } else if (instr.kind == Kind::bound) {
      indices[ref] = bound(instr.operands[0], instr.indices[0].offset, instr.wraps);
    } else {
      values[ref] = add(std::move(instr));
    }
  }
  return values;
}

Nest NestBuilder::finish() && {
  const auto is_root = [&](Ref ref) { return nest_.code[ref].has_effect() || ref < length(nest_.axes); };
  const std::vector<bool> needed = needed_for(nest_, filtered(count_to(length(nest_.code)), is_root));
  std::vector<Instr> code = std::exchange(nest_.code, {});
  std::vector<Ref> renamed(code.size());
  for (Ref ref = 0; ref < length(code); ++ref) {
    if (!needed[ref]) continue;
    for (Ref& operand : code[ref].operands) operand = renamed[operand];
    for (Index& index : code[ref].indices) {
      for (Index::Term& term : index.terms) term.ref = renamed[term.ref];
    }
    renamed[ref] = length(nest_.code);
    nest_.code.push_back(std::move(code[ref]));
  }
  return std::move(nest_);
}

std::vector<Index> own_positions(int count) { return transformed(count_to(count), Index::of); }

Nest rewritten(const Nest& nest, const std::function<std::optional<Ref>(NestBuilder&, Instr&, Ref)>& hook) {
  NestBuilder builder(nest.axes);
  builder.copy(nest, own_positions(length(nest.axes)),
               [&](Instr& instr, Ref old) { return hook(builder, instr, old); });
  return std::move(builder).finish();
}

Nest split_axis(const Nest& nest, AxisId axis, const Size& inner_extent, AxisId inner_id) {
  const int outer = nest.find(axis);
  const std::optional<Size> outer_extent = exact_div(nest.axes.at(outer).extent, inner_extent);
  if (!outer_extent) fail("{} does not divide {}", inner_extent.text(), nest.axes[outer].extent.text());
  std::vector<Axis> axes = nest.axes;
  axes[outer].extent = *outer_extent;
  axes.insert(axes.begin() + outer + 1, {inner_id, inner_extent, axes[outer].role});

  std::vector<Index> positions = own_positions(length(axes));
  positions[outer] = positions[outer] * inner_extent + positions[outer + 1];
  positions.erase(positions.begin() + outer + 1);
  NestBuilder builder(std::move(axes));
  builder.copy(nest, positions);
  return std::move(builder).finish();
}

}  // namespace axfuse
