#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/size.h"

namespace axfuse {

/// The position of an instruction in its loop nest.
using Ref = int;

/// A linear combination of a nest's axes, digits and bounded indices.
struct Index {
  struct Term {
    Ref ref = 0;
    Size coefficient;
    bool operator==(const Term&) const = default;
  };

  Size offset;
  std::vector<Term> terms;  ///< ordered by `ref`, none with coefficient zero

  [[nodiscard]] static Index of(Ref ref) { return {0, {{ref, 1}}}; }
  [[nodiscard]] Size coefficient(Ref ref) const;
  [[nodiscard]] std::string text() const;
  bool operator==(const Index&) const = default;
};

[[nodiscard]] Index operator+(const Index& a, const Index& b);
[[nodiscard]] Index operator*(const Index& index, const Size& factor);

/// `sum(indices[k] * factors[k])`.
[[nodiscard]] Index dot(const std::vector<Index>& indices, const Shape& factors);

}  // namespace axfuse
