#include "kernel/rounding.h"

#include <cmath>
#include <limits>

#include "fuse/nest_builder.h"
#include "ir/support.h"

namespace axfuse {
namespace {

bool rounds_to_brain_float(const Instr& instr) {
  return instr.kind == Instr::Kind::apply && instr.op == Op::cast && instr.dtype == DType::bfloat16;
}

/// Whether a value can be no NaN with more bits than bfloat16 has. Hardware arithmetic hands on an operand's NaN or
/// makes the default one, which has none.
bool has_only_short_nans(const Instr& instr, bool of_operands) {
  const bool in_hardware = instr.kind == Instr::Kind::apply && instr.op != Op::bitcast && instr.op != Op::rem &&
                           (info(instr.op).domain != Domain::library || instr.op == Op::exp);
  const bool is_number = instr.kind == Instr::Kind::literal && !std::isnan(as_double(instr.literal));
  return !is_float(instr.dtype) || instr.dtype == DType::bfloat16 || is_number || (in_hardware && of_operands);
}

Ref with_default_nan(NestBuilder& builder, Ref x) {
  const DType dtype = builder.dtype(x);
  const Ref nan = builder.literal(std::numeric_limits<double>::quiet_NaN(), dtype);
  return builder.apply(Op::select, {builder.apply(Op::ne, {x, x}, DType::boolean), nan, x}, dtype);
}

}  // namespace

Nest shorten_roundings(const Nest& nest) {
  if (std::ranges::none_of(nest.code, rounds_to_brain_float)) return nest;
  const std::vector<AxisSet> varies = dependences(nest);
  const auto is_steady = [&](Ref ref) { return nest.axes.empty() || !varies[ref][nest.axes.size() - 1]; };
  std::vector<bool> is_short(nest.code.size(), true);
  return rewritten(nest, [&](NestBuilder& builder, Instr& instr, Ref old) {
    const bool is_arithmetic =
        instr.kind == Instr::Kind::apply && contains(std::array{Op::add, Op::sub, Op::mul, Op::div, Op::fma}, instr.op);
    bool of_operands = true;
    for (int k = 0; k < length(instr.operands); ++k) {
      const Ref operand = nest.code[old].operands[k];
      if (is_short[operand]) continue;
      if (is_arithmetic && is_steady(operand) && !is_steady(old)) {
        instr.operands[k] = with_default_nan(builder, instr.operands[k]);
      } else {
        of_operands = false;
      }
    }
    is_short[old] = has_only_short_nans(instr, of_operands);
    if (rounds_to_brain_float(instr) && of_operands && builder.dtype(instr.operands[0]) == DType::float32)
      instr.op = Op::narrow;
    return std::optional<Ref>();
  });
}

}  // namespace axfuse
