#include "target/ascend/values.h"

#include "ir/support.h"
#include "target/ascend/expressions.h"
#include "target/ascend/scalar_unit.h"
#include "target/ascend/transfers.h"

namespace axfuse::ascend {
namespace {

constexpr std::array<std::pair<Op, Opcode>, 12> plain_instructions = {{
    {Op::add, Opcode::tadd},
    {Op::sub, Opcode::tsub},
    {Op::mul, Opcode::tmul},
    {Op::div, Opcode::tdiv},
    {Op::min, Opcode::tmin},
    {Op::max, Opcode::tmax},
    {Op::abs, Opcode::tabs},
    {Op::sqrt, Opcode::tsqrt},
    {Op::exp, Opcode::texp},
    {Op::log, Opcode::tlog},
    {Op::bit_and, Opcode::tand},
    {Op::bit_or, Opcode::tor},
}};

/// Their second operand is a number.
constexpr std::array<std::pair<Op, Opcode>, 4> instructions_with_number = {{
    {Op::add, Opcode::tadds},
    {Op::mul, Opcode::tmuls},
    {Op::shift_left, Opcode::tshls},
    {Op::shift_right, Opcode::tshrs},
}};

constexpr std::array<std::pair<Op, const char*>, 4> roundings = {{
    {Op::floor, "RoundMode::CAST_FLOOR"},
    {Op::ceil, "RoundMode::CAST_CEIL"},
    {Op::trunc, "RoundMode::CAST_TRUNC"},
    {Op::round, "RoundMode::CAST_RINT"},
}};

template <typename Entry, size_t count>
std::optional<Entry> look_up(const std::array<std::pair<Op, Entry>, count>& table, Op op) {
  const auto found = std::ranges::find(table, op, &std::pair<Op, Entry>::first);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

bool is_comparison(const Instr& instr) {
  return instr.kind == Instr::Kind::apply && info(instr.op).domain == Domain::compare;
}

}  // namespace

Values::Values(TileBuilder& builder, const Nest& nest, const Tiling& tiling, const std::vector<Cursor>& cursors,
               const std::set<BufferId>& stored)
    : builder(builder), nest(nest), tiling(tiling), cursors(cursors), varies(dependences(nest)), stored_(stored) {}

Span Values::span_of(Ref ref) const {
  return filtered(tiling.span, [&](int axis) { return varies[ref][axis]; });
}

Frame Values::frame_of(const Span& span) const {
  Frame frame;
  if (span.size() == 2)
    std::tie(frame.rows, frame.valid.rows) = std::tie(tiling.sizes[span[0]], cursors[span[0]].count);
  if (!span.empty())
    std::tie(frame.columns, frame.valid.columns) = std::tie(tiling.sizes[span.back()], cursors[span.back()].count);
  return frame;
}

bool Values::has_instruction(Ref ref) const {
  const Instr& instr = nest.code[ref];
  const auto is_long = [&](Ref value) { return nest.code[value].dtype == DType::int64; };
  if (instr.kind != Instr::Kind::apply || is_long(ref) || std::ranges::any_of(instr.operands, is_long)) return false;
  if (instr.op == Op::shift_left || instr.op == Op::shift_right) {
    const Instr& count = nest.code[instr.operands[1]];
    return count.kind == Instr::Kind::literal && static_cast<uint64_t>(std::get<int64_t>(count.literal)) < 32;
  }
  return is_float(instr.dtype) || (instr.op != Op::div && instr.op != Op::rem);
}

Operand Values::tile(Ref ref, const Span& span) {
  if (const auto known = tiles_.find({ref, span}); known != tiles_.end()) return known->second;
  const Operand result = compute(ref, span);
  // Filling a tile again is as cheap as keeping it.
  if (nest.code[ref].kind != Instr::Kind::literal) tiles_[{ref, span}] = result;
  return result;
}

Operand Values::compute(Ref ref, const Span& span) {
  const Instr& instr = nest.code[ref];
  const Span own = span_of(ref);
  if (byte_size(instr.dtype) == 8 && (own != span || instr.kind != Instr::Kind::load)) return by_scalar_unit(ref, span);
  if (instr.kind == Instr::Kind::literal) return builder.fill(instr.dtype, frame_of(span), instr.literal);
  if (own != span && own.empty()) {
    ScalarUnit scalar(*this, {});
    return builder.fill(instr.dtype, frame_of(span), scalar.code_for(scalar.value(ref)));
  }
  if (own != span) return builder.expand(tile(ref), frame_of(span), own[0] == span[0]);
  if (instr.kind == Instr::Kind::load) {
    if (const std::optional<Operand> loaded = load(*this, ref)) return *loaded;
  }
  return has_instruction(ref) ? apply(ref, span) : by_scalar_unit(ref, span);
}

Operand Values::apply(Ref ref, const Span& span) {
  const Instr& instr = nest.code[ref];
  const auto operand = [&](int k) { return tile(instr.operands[k], span); };
  if (instr.op == Op::bitcast) return operand(0).as(instr.dtype);
  if (instr.op == Op::cast) return builder.convert(operand(0), instr.dtype);
  if (const auto rounding = look_up(roundings, instr.op)) return builder.compute(Opcode::tcvt, {operand(0)}, *rounding);
  if (is_comparison(instr)) {
    const Operand holds = mask(ref, span);
    const Operand ones = builder.fill(instr.dtype, frame_of(span), int64_t{1});
    return builder.select(holds, ones, builder.fill(instr.dtype, frame_of(span), int64_t{0}));
  }
  if (instr.op == Op::select) {
    const Operand holds = mask(instr.operands[0], span);
    const Operand chosen = operand(1);
    return builder.select(holds, chosen, operand(2));
  }
  const Instr& last = nest.code[instr.operands.back()];
  if (const auto opcode = look_up(instructions_with_number, instr.op); opcode && last.kind == Instr::Kind::literal)
    return builder.compute(*opcode, {operand(0)}, literal_text(last.literal, last.dtype));
  const std::optional<Opcode> opcode = look_up(plain_instructions, instr.op);
  if (!opcode) fail("Ascend has no instruction for {}", info(instr.op).name);
  // The bitwise instructions take 16-bit lanes.
  const DType lanes = info(instr.op).domain == Domain::bits ? DType::int16 : instr.dtype;
  const auto operands = transformed(instr.operands, [&](Ref value) { return tile(value, span).as(lanes); });
  return builder.compute(*opcode, operands).as(instr.dtype);
}

Operand Values::mask(Ref condition, const Span& span) {
  if (const auto known = masks_.find({condition, span}); known != masks_.end()) return known->second;
  const Instr& instr = nest.code[condition];
  if (!is_comparison(instr) || !has_instruction(condition)) {
    const Operand truth = tile(condition, span);
    return masks_[{condition, span}] =
               builder.compare(truth, builder.fill(truth.dtype, frame_of(span), int64_t{1}), "EQ");
  }
  const Operand first = tile(instr.operands[0], span);
  const char* mode = instr.op == Op::eq ? "EQ" : (instr.op == Op::lt ? "LT" : "LE");
  return masks_[{condition, span}] = builder.compare(first, tile(instr.operands[1], span), mode);
}

Operand Values::by_scalar_unit(Ref ref, const Span& span) {
  const Instr& instr = nest.code[ref];
  ScalarUnit scalar(*this, span);
  const std::string value = span == span_of(ref) ? scalar.evaluate(ref) : scalar.value(ref);
  const Operand result = builder.new_tile(instr.dtype, frame_of(span));
  scalar.assign(result, scalar.position_in(result, span), value);
  return result;
}

}  // namespace axfuse::ascend
