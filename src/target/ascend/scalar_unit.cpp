#include "target/ascend/scalar_unit.h"

#include <fmt/ranges.h>

#include "ir/support.h"
#include "target/ascend/expressions.h"

namespace axfuse::ascend {

std::string ScalarUnit::counter(int axis) const {
  if (!contains(span_, axis)) return "0";
  return axis == span_.back() ? "c" : "r";
}

std::string ScalarUnit::position_in(const Operand& tile, const Span& span) const {
  if (span.size() < 2) return span.empty() ? "0" : counter(span[0]);
  return fmt::format("{} * {} + {}", counter(span[0]), values_.builder.program().columns(tile), counter(span[1]));
}

std::string ScalarUnit::read_at(const Operand& tile, const std::string& position) {
  add_unique(code_.tiles, tile.tile);
  return element_text(tile, position);
}

bool ScalarUnit::needs_tile(Ref ref) const {
  const Instr& instr = values_.nest.code[ref];
  if (instr.kind == Instr::Kind::load) return !values_.is_read_only(instr.buffer);
  if (instr.kind == Instr::Kind::literal) return is_half(instr.dtype);
  const auto is_real = [&](Ref value) { return is_float(values_.nest.code[value].dtype); };
  return values_.has_instruction(ref) && (is_real(ref) || std::ranges::any_of(instr.operands, is_real));
}

std::string ScalarUnit::value(Ref ref) {
  const Instr& instr = values_.nest.code[ref];
  if (instr.kind == Instr::Kind::literal && !needs_tile(ref)) return evaluate(ref);
  if (defined_.insert(ref).second) {
    const std::string text = needs_tile(ref) ? read(values_.tile(ref), values_.span_of(ref)) : evaluate(ref);
    code_.statements.push_back(fmt::format("const {} v{} = {};", scalar_type(instr.dtype), ref, text));
  }
  return fmt::format("v{}", ref);
}

std::string ScalarUnit::sum(const Index& index) {
  const std::vector<std::string> terms = transformed(index.terms, [&](const Index::Term& term) {
    const std::string factor = value(term.ref);
    return term.coefficient == 1 ? factor : factor + " * " + values_.builder.number(term.coefficient);
  });
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
}

std::string ScalarUnit::evaluate(Ref ref) {
  const Instr& instr = values_.nest.code[ref];
  TileBuilder& builder = values_.builder;
  const auto operands = transformed(instr.operands, [&](Ref operand) { return value(operand); });
  const auto constant = [&](int k) { return builder.number(instr.indices[k].offset); };
  switch (instr.kind) {
    case Instr::Kind::axis:
      return values_.cursors[ref].origin + " + " + counter(ref);
    case Instr::Kind::literal:
      return literal_text(instr.literal, instr.dtype);
    case Instr::Kind::apply:
      return op_text(instr.op, operands, instr.dtype);
    case Instr::Kind::bound:
      return fmt::format("{}in_range({}, {})", instr.wraps ? "wrapped_" : "", operands[0], constant(0));
    case Instr::Kind::load: {
      add_unique(code_.buffers, instr.buffer);
      const std::string pointer = builder.pointer(instr.buffer, instr.dtype, instr.indices[0].offset);
      return fmt::format("cached<{}>({})[{}]", scalar_type(instr.dtype), pointer, sum(instr.indices[0]));
    }
    case Instr::Kind::digit: {
      const std::string position = sum(instr.indices[0]);
      const std::string first = constant(0);
      const std::string quotient = fmt::format("quotient({} + {}, {})", position, first, constant(1));
      return instr.wraps ? fmt::format("modulo({}, {})", quotient, constant(2)) : quotient;
    }
    case Instr::Kind::index: {
      // A tensor's value may be of any size, and wraps.
      std::string total = fmt::format("uint64_t({})", constant(0));
      for (const auto& [term, coefficient] : instr.indices[0].terms) {
        const std::string factor = value(term);
        total += fmt::format(" + uint64_t({}) * uint64_t({})", factor, builder.number(coefficient));
      }
      return fmt::format("{}({})", scalar_type(instr.dtype), total);
    }
    default:
      fail("an effect has no value");
  }
}

ScalarCode ScalarUnit::code_for(std::string result) {
  code_.value = std::move(result);
  return std::move(code_);
}

void ScalarUnit::run(std::string statement, std::optional<TileId> writes) {
  code_.statements.push_back(std::move(statement));
  values_.builder.add(ForEach{std::move(code_), values_.frame_of(span_).valid, writes});
}

void ScalarUnit::assign(const Operand& tile, const std::string& position, const std::string& result) {
  run(fmt::format("{} = {};", element_text(tile, position), result), tile.tile);
}

}  // namespace axfuse::ascend
