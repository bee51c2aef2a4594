#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace axfuse {

/// An integer that may depend on run-time symbols.
///
/// It is a polynomial in normal form, so equal sizes compare equal and exact division is decidable. What is not
/// polynomial (floor division, min, max) is one opaque factor. A static size is the constant term alone.
class Size {
 public:
  Size(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)

  struct Factor;
  struct Term;

  /// A run-time value. `hint` is a typical value that guides costs only; `at_least` is a promise.
  static Size symbol(int id, int64_t hint, std::optional<int64_t> at_least = 0);

  [[nodiscard]] bool is_static() const { return !terms_; }
  [[nodiscard]] int64_t constant() const { return constant_; }
  [[nodiscard]] std::optional<int> as_symbol() const;
  [[nodiscard]] int64_t hint() const;
  [[nodiscard]] int64_t evaluate(std::span<const int64_t> symbols) const {
    return is_static() ? constant_ : evaluate_terms(symbols);
  }
  void collect_symbols(std::vector<int>& symbols) const;
  [[nodiscard]] std::string text() const;

  /// The factor of `symbol` in a size that is linear in it.
  [[nodiscard]] Size coefficient_of(const Size& symbol) const;

  /// A bound that holds for every value of the symbols, where one is evident.
  [[nodiscard]] std::optional<int64_t> lower_bound() const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a) { return a * -1; }
  friend Size operator-(const Size& a, const Size& b) { return a + -b; }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }

  /// Finds `{q, r}` with `a == q * b + r`, moving every term that `b` divides into `q`.
  friend std::pair<Size, Size> divide(const Size& a, const Size& b);
  friend Size floor_div(const Size& a, const Size& b);
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);

  /// The sum that it is.
  [[nodiscard]] std::vector<Term> all_terms() const;

 private:
  explicit Size(Factor factor);
  static Size sum_of(std::vector<Term> terms);
  [[nodiscard]] int64_t evaluate_terms(std::span<const int64_t> symbols) const;
  template <typename ValueOf>
  int64_t fold(ValueOf value_of) const;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Size::Factor {
  enum class Kind : uint8_t { symbol, floor_div, min, max };
  Kind kind = Kind::symbol;
  std::string text;
  int symbol = 0;
  Size left, right;
  int64_t hint = 0;
  std::optional<int64_t> at_least;

  static Factor of(Kind kind, const char* name, const Size& left, const Size& right, std::optional<int64_t> at_least);
  [[nodiscard]] int64_t apply(int64_t a, int64_t b) const;
};

struct Size::Term {
  using Factors = std::vector<std::shared_ptr<const Factor>>;
  int64_t coefficient = 0;
  Factors factors;

  static bool factor_before(const Factors::value_type& a, const Factors::value_type& b) { return a->text < b->text; }
  /// Graded lexicographic order, which multiplication preserves, as long division needs.
  [[nodiscard]] bool before(const Term& other) const;
  [[nodiscard]] bool like(const Term& other) const { return !before(other) && !other.before(*this); }
  [[nodiscard]] std::optional<Term> over(const Term& divisor) const;
};

std::pair<Size, Size> divide(const Size& a, const Size& b);
Size floor_div(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);

[[nodiscard]] std::optional<Size> exact_div(const Size& a, const Size& b);
[[nodiscard]] inline Size ceil_div(const Size& a, const Size& b) { return floor_div(a + b - 1, b); }

/// Whether `a <= b` for every value of the symbols. False means "not proven".
[[nodiscard]] bool provably_le(const Size& a, const Size& b);

using Shape = std::vector<Size>;

[[nodiscard]] bool is_static(const Shape& shape);
/// The values of static sizes.
[[nodiscard]] std::vector<int64_t> constants(const Shape& shape);
[[nodiscard]] Size product(const Shape& shape);
/// `shape` with one size replaced.
[[nodiscard]] Shape with_size(Shape shape, int axis, const Size& size);
[[nodiscard]] Shape contiguous_strides(const Shape& shape);
[[nodiscard]] std::string text(const Shape& shape);

/// The size that costs are estimated with. A symbolic size may grow, so it counts as no less than a modest one.
[[nodiscard]] double estimate(const Size& size);
[[nodiscard]] double estimate(const Shape& shape);

}  // namespace axfuse
