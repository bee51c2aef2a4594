#include "fuse/index.h"

#include "ir/support.h"

namespace axfuse {

Size Index::coefficient(Ref ref) const {
  const auto found = std::ranges::find(terms, ref, &Term::ref);
  return found == terms.end() ? 0 : found->coefficient;
}

std::string Index::text() const {
  std::string result;
  for (const auto& [ref, coefficient] : terms) {
    if (!result.empty()) result += " + ";
    result += coefficient == 1 ? fmt::format("%{}", ref) : fmt::format("({})*%{}", coefficient.text(), ref);
  }
  if (terms.empty()) return offset.text();
  return offset == 0 ? result : result + " + " + offset.text();
}

Index operator+(const Index& a, const Index& b) {
  Index sum{a.offset + b.offset, a.terms};
  for (const Index::Term& term : b.terms) {
    const auto place = std::ranges::lower_bound(sum.terms, term.ref, {}, &Index::Term::ref);
    if (place == sum.terms.end() || place->ref != term.ref) {
      sum.terms.insert(place, term);
    } else {
      place->coefficient += term.coefficient;
      if (place->coefficient == 0) sum.terms.erase(place);
    }
  }
  return sum;
}

Index operator*(const Index& index, const Size& factor) {
  if (factor == 0) return {};
  Index scaled{index.offset * factor, index.terms};
  for (Index::Term& term : scaled.terms) term.coefficient *= factor;
  return scaled;
}

Index dot(const std::vector<Index>& indices, const Shape& factors) {
  Index sum;
  for (int k = 0; k < length(indices); ++k) {
    if (factors[k] != 0) sum = sum + indices[k] * factors[k];
  }
  return sum;
}

}  // namespace axfuse
