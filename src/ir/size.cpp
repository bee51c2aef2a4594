#include "ir/size.h"

#include <fmt/ranges.h>

#include "ir/support.h"

namespace axfuse {
namespace {

// A zero divisor only arises from an empty tensor, whose derived sizes are never used to address anything.
int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return wrapping_mul(a, b);
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

}  // namespace

Size::Factor Size::Factor::of(Kind kind, const char* name, const Size& left, const Size& right,
                              std::optional<int64_t> at_least) {
  Factor factor{kind, fmt::format("{}({}, {})", name, left.text(), right.text()), 0, left, right, 0, at_least};
  factor.hint = factor.apply(left.hint(), right.hint());
  return factor;
}

int64_t Size::Factor::apply(int64_t a, int64_t b) const {
  if (kind == Kind::floor_div) return floor_quotient(a, b);
  return kind == Kind::min ? std::min(a, b) : std::max(a, b);
}

bool Size::Term::before(const Term& other) const {
  if (factors.size() != other.factors.size()) return factors.size() > other.factors.size();
  return std::ranges::lexicographical_compare(factors, other.factors, factor_before);
}

std::optional<Size::Term> Size::Term::over(const Term& divisor) const {
  const int64_t quotient = floor_quotient(coefficient, divisor.coefficient);
  if (wrapping_mul(quotient, divisor.coefficient) != coefficient) return std::nullopt;
  if (!std::ranges::includes(factors, divisor.factors, factor_before)) return std::nullopt;
  Term result{quotient, {}};
  std::ranges::set_difference(factors, divisor.factors, std::back_inserter(result.factors), factor_before);
  return result;
}

Size::Size(Factor factor)
    : terms_(std::make_shared<std::vector<Term>>(1, Term{1, {std::make_shared<Factor>(std::move(factor))}})) {}

Size Size::symbol(int id, int64_t hint, std::optional<int64_t> at_least) {
  return Size(Factor{Factor::Kind::symbol, fmt::format("s{}", id), id, 0, 0, hint, at_least});
}

Size Size::sum_of(std::vector<Term> terms) {
  std::ranges::sort(terms, &Term::before);
  Size result;
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      result.constant_ = wrapping_add(result.constant_, term.coefficient);
    } else if (!merged.empty() && merged.back().like(term)) {
      merged.back().coefficient = wrapping_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (!merged.empty()) result.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
  return result;
}

std::vector<Size::Term> Size::all_terms() const {
  std::vector<Term> terms = terms_ ? *terms_ : std::vector<Term>{};
  if (constant_ != 0) terms.push_back({constant_, {}});
  return terms;
}

template <typename ValueOf>
int64_t Size::fold(ValueOf value_of) const {
  int64_t total = constant_;
  if (is_static()) return total;
  for (const Term& term : *terms_) {
    int64_t value = term.coefficient;
    for (const auto& factor : term.factors) value = wrapping_mul(value, value_of(*factor));
    total = wrapping_add(total, value);
  }
  return total;
}

int64_t Size::hint() const {
  return fold([](const Factor& factor) { return factor.hint; });
}

int64_t Size::evaluate_terms(std::span<const int64_t> symbols) const {
  return fold([&](const Factor& factor) {
    if (factor.kind == Factor::Kind::symbol) return symbols[factor.symbol];
    return factor.apply(factor.left.evaluate(symbols), factor.right.evaluate(symbols));
  });
}

void Size::collect_symbols(std::vector<int>& symbols) const {
  fold([&](const Factor& factor) {
    if (factor.kind == Factor::Kind::symbol) add_unique(symbols, factor.symbol);
    factor.left.collect_symbols(symbols);
    factor.right.collect_symbols(symbols);
    return 0;
  });
}

std::optional<int> Size::as_symbol() const {
  if (is_static() || constant_ != 0 || terms_->size() != 1) return std::nullopt;
  const Term& term = terms_->front();
  if (term.coefficient != 1 || term.factors.size() != 1) return std::nullopt;
  const Factor& factor = *term.factors.front();
  return factor.kind == Factor::Kind::symbol ? std::optional(factor.symbol) : std::nullopt;
}

std::optional<int64_t> Size::lower_bound() const {
  if (is_static()) return constant_;
  if (std::ranges::any_of(*terms_, [](const Term& term) { return term.coefficient < 0; })) return std::nullopt;
  bool monotonic = true;
  const int64_t bound = fold([&](const Factor& factor) {
    monotonic &= factor.at_least.value_or(-1) >= 0;
    return factor.at_least.value_or(0);
  });
  return monotonic ? std::optional(bound) : std::nullopt;
}

std::string Size::text() const {
  if (is_static()) return std::to_string(constant_);
  const auto term_text = [](const Term& term) {
    auto parts = transformed(term.factors, [](const auto& factor) { return factor->text; });
    if (term.coefficient != 1 || parts.empty()) parts.insert(parts.begin(), std::to_string(term.coefficient));
    return fmt::format("{}", fmt::join(parts, "*"));
  };
  return fmt::format("{}", fmt::join(transformed(all_terms(), term_text), " + "));
}

Size Size::coefficient_of(const Size& symbol) const { return divide(*this, symbol).first; }

bool operator==(const Size& a, const Size& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.is_static() || b.is_static() || a.terms_ == b.terms_) return a.terms_ == b.terms_;
  return std::ranges::equal(*a.terms_, *b.terms_, [](const Size::Term& x, const Size::Term& y) {
    return x.coefficient == y.coefficient && x.like(y);
  });
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_static() || b.is_static()) {
    Size sum = a.is_static() ? b : a;
    sum.constant_ = wrapping_add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Size::Term> terms = a.all_terms();
  std::ranges::move(b.all_terms(), std::back_inserter(terms));
  return Size::sum_of(std::move(terms));
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_static() && b.is_static()) return wrapping_mul(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Size::Term> terms;
  for (const Size::Term& x : a.all_terms()) {
    for (const Size::Term& y : b.all_terms()) {
      terms.push_back({wrapping_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors), Size::Term::factor_before);
    }
  }
  return Size::sum_of(std::move(terms));
}

std::pair<Size, Size> divide(const Size& a, const Size& b) {
  if (b == 0) return {0, a};
  Size quotient;
  Size remainder;
  Size rest = a;
  while (!rest.is_static()) {
    const Size::Term leading = rest.terms_->front();
    if (const auto part = leading.over(b.all_terms().front())) {
      quotient += Size::sum_of({*part});
      rest = rest - Size::sum_of({*part}) * b;
    } else {
      remainder += Size::sum_of({leading});
      rest = rest - Size::sum_of({leading});
    }
  }
  const Size whole = b.is_static() ? floor_quotient(rest.constant_, b.constant_) : 0;
  return {quotient + whole, remainder + rest - whole * b};
}

Size floor_div(const Size& a, const Size& b) {
  if (b == 0) return 0;
  const auto [quotient, remainder] = divide(a, b);
  if (remainder == 0 || (remainder.is_static() && b.is_static())) return quotient;
  std::optional<int64_t> at_least;
  if (provably_le(0, a) && provably_le(0, b)) {
    at_least = b.is_static() ? a.lower_bound().value_or(0) / b.constant() : 0;
  }
  return Size(Size::Factor::of(Size::Factor::Kind::floor_div, "floor_div", a, b, at_least));
}

Size min(const Size& a, const Size& b) {
  if (provably_le(a, b)) return a;
  if (provably_le(b, a)) return b;
  // An empty optional orders first, so a missing bound on either side gives none.
  return Size(Size::Factor::of(Size::Factor::Kind::min, "min", a, b, std::min(a.lower_bound(), b.lower_bound())));
}

Size max(const Size& a, const Size& b) {
  if (provably_le(a, b)) return b;
  if (provably_le(b, a)) return a;
  return Size(Size::Factor::of(Size::Factor::Kind::max, "max", a, b, std::max(a.lower_bound(), b.lower_bound())));
}

std::optional<Size> exact_div(const Size& a, const Size& b) {
  const auto [quotient, remainder] = divide(a, b);
  return remainder == 0 && b != 0 ? std::optional(quotient) : std::nullopt;
}

bool provably_le(const Size& a, const Size& b) {
  if (a.is_static() && b.is_static()) return a.constant() <= b.constant();
  return (b - a).lower_bound().value_or(-1) >= 0;
}

Size product(const Shape& shape) { return std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies()); }

Shape with_size(Shape shape, int axis, const Size& size) {
  shape.at(axis) = size;
  return shape;
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Size::is_static); }

std::vector<int64_t> constants(const Shape& shape) { return transformed(shape, std::mem_fn(&Size::constant)); }

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int axis = length(shape) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string text(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(transformed(shape, std::mem_fn(&Size::text)), ", "));
}

double estimate(const Size& size) {
  constexpr int64_t modest = 32;
  return static_cast<double>(size.is_static() ? size.constant() : std::max(size.hint(), modest));
}

double estimate(const Shape& shape) {
  double total = 1;
  for (const Size& size : shape) total *= estimate(size);
  return total;
}

}  // namespace axfuse
