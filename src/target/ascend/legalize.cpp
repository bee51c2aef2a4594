#include "target/ascend/legalize.h"

#include <map>

#include "fuse/nest_builder.h"
#include "ir/support.h"
#include "kernel/math.h"

namespace axfuse::ascend {
namespace {

constexpr DType computed_as(DType dtype) {
  if (byte_size(dtype) >= 4) return dtype;
  return is_float(dtype) ? DType::float32 : DType::int32;
}

class Legalizer {
 public:
  explicit Legalizer(const Nest& nest) : source_(nest), builder_(nest.axes) {}

  Nest run() && {
    builder_.copy(source_, own_positions(length(source_.axes)), [&](Instr& instr, Ref) -> std::optional<Ref> {
      if (instr.kind == Instr::Kind::apply) return apply(instr);
      if (instr.touches_memory()) instr.indices.resize(1);
      if (instr.reduces() && instr.dtype == DType::float32 && (instr.op == Op::min || instr.op == Op::max)) {
        const Ref x = instr.operands[0];
        instr.operands.push_back(op(Op::select, {op(Op::eq, {x, x}), like(x, 0), x}));
      }
      return std::nullopt;
    });
    return std::move(builder_).finish();
  }

 private:
  Ref op(Op which, const std::vector<Ref>& operands) {
    const bool compares = info(which).domain == Domain::compare;
    return builder_.apply(which, operands, compares ? DType::int32 : builder_.dtype(operands.back()));
  }
  Ref like(Ref value, int64_t number) { return builder_.literal(number, builder_.dtype(value)); }
  Ref negation(Ref truth) { return op(Op::sub, {like(truth, 1), truth}); }
  Ref to(DType dtype, Ref value, Op how = Op::cast) {
    return builder_.dtype(value) == dtype ? value : builder_.apply(how, {value}, dtype);
  }

  Ref widened(Ref value) {
    const auto known = wide_.find(value);
    return known != wide_.end() ? known->second : to(computed_as(builder_.dtype(value)), value);
  }

  /// `wide` must have a value that the type holds.
  Ref narrowed(Ref wide, DType dtype) {
    const Ref narrow = to(dtype, wide);
    wide_[narrow] = wide;
    return narrow;
  }

  /// What an integer type keeps of a value.
  Ref wrapped(Ref value, DType dtype) {
    if (dtype == computed_as(dtype) || is_float(dtype)) return value;
    if (dtype == DType::uint8) return op(Op::bit_and, {value, like(value, UINT8_MAX)});
    const Ref spare = like(value, 32 - 8 * byte_size(dtype));
    return op(Op::shift_right, {op(Op::shift_left, {value, spare}), spare});
  }

  Ref cast(Ref value, DType dtype) {
    if (dtype == DType::boolean) return narrowed(negation(op(Op::eq, {value, like(value, 0)})), dtype);
    const Ref wide = to(computed_as(dtype), value);
    return is_float(dtype) ? to(dtype, wide) : narrowed(wrapped(wide, dtype), dtype);
  }

  Ref apply(const Instr& instr) {
    if (instr.op == Op::bitcast) return to(instr.dtype, instr.operands[0], Op::bitcast);
    const std::vector<Ref> wide = transformed(instr.operands, [&](Ref operand) { return widened(operand); });
    if (instr.op == Op::cast) return cast(wide[0], instr.dtype);
    if (instr.op == Op::select) return narrowed(op(Op::select, wide), instr.dtype);
    if (instr.op == Op::ne) return narrowed(negation(op(Op::eq, wide)), instr.dtype);
    if (is_float(builder_.dtype(wide[0]))) return narrowed(on_floats(instr.op, wide), instr.dtype);
    const Ref result = on_integers(instr.op, wide);
    if (instr.dtype != DType::boolean) return narrowed(wrapped(result, instr.dtype), instr.dtype);
    if (instr.op == Op::bit_not) return narrowed(negation(wide[0]), instr.dtype);
    const bool may_leave_range = instr.op == Op::add || instr.op == Op::sub || instr.op == Op::neg;
    return may_leave_range ? cast(result, instr.dtype) : narrowed(result, instr.dtype);
  }

  Ref on_floats(Op which, const std::vector<Ref>& operands) {
    const Ref a = operands.front();
    const Ref b = operands.back();
    const auto unless_nan = [&] { return op(Op::select, {op(Op::eq, {b, b}), a, b}); };
    switch (which) {
      case Op::neg:
        return op(Op::mul, {a, like(a, -1)});
      case Op::fma:
        return op(Op::add, {op(Op::mul, {a, operands[1]}), b});
      case Op::max:
      case Op::above:
        return op(Op::select, {op(Op::lt, {a, b}), b, which == Op::max ? unless_nan() : a});
      case Op::min:
      case Op::below:
        return op(Op::select, {op(Op::lt, {b, a}), b, which == Op::min ? unless_nan() : a});
      case Op::copysign: {
        const Ref bits = to(DType::int32, b, Op::bitcast);
        const Ref magnitude = to(DType::int32, op(Op::abs, {a}), Op::bitcast);
        return to(DType::float32, op(Op::bit_or, {magnitude, op(Op::bit_and, {bits, like(bits, INT32_MIN)})}),
                  Op::bitcast);
      }
      default:
        return op(which, operands);
    }
  }

  Ref on_integers(Op which, const std::vector<Ref>& operands) {
    const Ref a = operands.front();
    const Ref b = operands.back();
    // The vector unit compares integers only for equality. It never sees an int64.
    const bool on_vectors = builder_.dtype(a) == DType::int32;
    if (which == Op::le && on_vectors) return op(Op::eq, {op(Op::max, {a, b}), b});
    if (which == Op::lt && on_vectors) return negation(on_integers(Op::le, {b, a}));
    if (which == Op::neg) return op(Op::sub, {like(a, 0), a});
    if (which == Op::abs) return op(Op::max, {a, on_integers(Op::neg, {a})});
    if (which == Op::bit_not) return op(Op::sub, {like(a, -1), a});
    if (which == Op::bit_xor) return op(Op::sub, {op(Op::bit_or, operands), op(Op::bit_and, operands)});
    return op(which, operands);
  }

  const Nest& source_;
  NestBuilder builder_;
  std::map<Ref, Ref> wide_;  ///< the values that narrow ones were made from
};

}  // namespace

Nest legalize(const Nest& nest) { return Legalizer(inline_math(nest, {Op::exp, Op::log})).run(); }

}  // namespace axfuse::ascend
