#include "target/cuda/body.h"

#include <fmt/ranges.h>

#include "ir/support.h"
#include "target/cuda/expressions.h"

namespace axfuse::cuda {

using Kind = Instr::Kind;

namespace {

Size magnitude(const Size& size) { return max(size, -size); }

/// Whether a value that is computed from positions may be computed like an offset, in `Index`.
bool is_modest(const Index& index) {
  constexpr int64_t limit = 1 << 16;
  const auto is_small = [](const Size& size) {
    return size.is_static() && size.constant() > -limit && size.constant() < limit;
  };
  return is_small(index.offset) && std::ranges::all_of(index.terms, is_small, &Index::Term::coefficient);
}

}  // namespace

Body::Body(Code& code, Memory& memory, const Nest& nest, const std::vector<Failure>& failures)
    : code_(code),
      memory_(memory),
      nest_(nest),
      failures_(failures),
      varies_(dependences(nest)),
      name_(code.new_name()) {
  for (const Instr& instr : nest.code) {
    if (instr.touches_memory()) require_room(instr.indices[0], false);
    if (instr.kind == Kind::index && is_modest(instr.indices[0])) require_room(instr.indices[0], true);
    if (instr.kind != Kind::digit && instr.kind != Kind::bound) continue;
    for (const Index& index : instr.indices) require_room(index, true);
  }
}

void Body::require_room(const Index& index, bool with_offset) {
  Size total = with_offset ? magnitude(index.offset) : 0;
  for (const auto& [ref, coefficient] : index.terms) total += magnitude(coefficient) * nest_.extent_of(ref);
  code_.require_room(total);
}

Memory::Place Body::place(const Instr& access) {
  return {access, varies_, [this](const Point& point, Ref ref) { return value(point, ref); }};
}

std::string Body::value(const Point& point, Ref ref) {
  if (ref < length(nest_.axes)) return point.at.at(ref).text();
  std::string key = fmt::format("{} {}", name_, ref);
  for (const auto& [axis, coordinate] : point.at) {
    if (varies_[ref][axis]) key += " " + coordinate.text();
  }
  if (std::optional<std::string> known = code_.recall(key)) return *known;
  std::string name = compute(point, nest_.code[ref]);
  code_.remember(key, name);
  return name;
}

std::string Body::compute(const Point& point, const Instr& instr) {
  if (instr.kind == Kind::literal) return literal_text(instr.literal, instr.dtype);
  if (instr.kind == Kind::load) return memory_.load(place(instr), point);
  const auto operands = transformed(instr.operands, [&](Ref operand) { return value(point, operand); });
  if (instr.kind == Kind::apply)
    return code_.named(op_text(instr.op, operands, nest_.code[instr.operands.back()].dtype, instr.dtype));
  const auto size = [&](int k) { return code_.index(instr.indices[k].offset); };
  if (instr.kind == Kind::bound)
    return code_.value("{}in_range({}, {})", instr.wraps ? "wrapped_" : "", operands[0], size(0));

  // A tensor's value may be of any size, and wraps.
  const bool is_wide = instr.kind == Kind::index && !is_modest(instr.indices[0]);
  const auto number = [&](const Size& n) {
    return is_wide ? fmt::format("u64({})", code_.number({-1, n})) : code_.index(n);
  };
  std::string sum = number(instr.indices[0].offset);
  for (const auto& [ref, coefficient] : instr.indices[0].terms) {
    const std::string term = value(point, ref);
    sum += fmt::format(" + {} * {}", term, number(coefficient));
  }
  if (instr.kind == Kind::index) return code_.value("{}({})", type_name(instr.dtype), sum);
  require(instr.kind == Kind::digit, "an effect has no value");
  const std::string quotient = code_.value("quotient({}, {})", sum, size(1));
  return instr.wraps ? code_.value("modulo({}, {})", quotient, size(2)) : quotient;
}

void Body::prepare(const Points& points) {
  const std::vector<Ref> all = count_to(length(nest_.code));
  const std::vector<Ref> loads = filtered(all, [&](Ref ref) { return nest_.code[ref].kind == Kind::load; });
  const auto is_value = [&](Ref ref) { return !nest_.code[ref].has_effect(); };
  for (const std::vector<Ref>& refs : {loads, filtered(all, is_value)}) {
    for (const Ref ref : refs) {
      for (const Point& point : points) value(point, ref);
    }
  }
}

void Body::check(const Instr& check, const Points& points) {
  const Failure& failure = failures_[check.indices[0].offset.constant()];
  std::vector<std::string> conditions;
  std::string reported = "0";
  for (const Point& point : points) {
    const std::string bad = both(point.active, value(point, check.operands[0]));
    if (contains(conditions, bad)) continue;
    conditions.push_back(bad);
    reported = fmt::format("{} ? {} : {}", bad, value(point, check.operands[1]), reported);
  }
  code_.guarded(fmt::format("{}", fmt::join(conditions, " || ")),
                fmt::format("fail({}, {}, {})", format_text(failure), reported, code_.number({-1, failure.bound})));
}

void Body::apply_effects(const Points& points) {
  for (const Instr& instr : nest_.code) {
    if (instr.kind == Kind::check) check(instr, points);
    if (!instr.assigns() && !(instr.is_store() && instr.write == Write::combine)) continue;
    store(instr, points, transformed(points, [&](const Point& point) { return value(point, instr.operands[0]); }));
  }
}

void Body::store(const Instr& store, const Points& points, const std::vector<std::string>& values) {
  const DType from = nest_.code[store.operands[0]].dtype;
  memory_.store(place(store), points,
                transformed(values, [&](const std::string& value) { return cast_text(value, from, store.dtype); }));
}

}  // namespace axfuse::cuda
