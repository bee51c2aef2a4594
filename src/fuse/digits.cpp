#include "fuse/digits.h"

#include "ir/support.h"

namespace axfuse {
namespace {

/// `index` as `quotient * divisor + remainder` with a remainder that provably stays in `[0, divisor)`.
std::optional<std::pair<Index, Index>> separate(const Nest& nest, const Index& index, const Size& divisor) {
  Index quotient;
  Index remainder;
  for (const Index::Term& term : index.terms) {
    if (const auto whole = exact_div(term.coefficient, divisor)) {
      quotient.terms.push_back({term.ref, *whole});
    } else {
      remainder.terms.push_back(term);
    }
  }
  const std::optional<Range> range = range_of(nest, remainder);
  if (!range) return std::nullopt;
  const auto [whole, lowest] = divide(index.offset + range->low, divisor);
  if (!provably_le(0, lowest) || !provably_le(lowest + range->high - range->low + 1, divisor)) return std::nullopt;
  quotient.offset = whole;
  remainder.offset = lowest - range->low;
  return std::pair(quotient, remainder);
}

/// Replaces the run of digits that starts at `first`, if together they are linear.
std::optional<Index> join_digits(const Nest& nest, const Index& flat, const Index::Term& first) {
  const Instr& low = nest.code[first.ref];
  Index rest = flat;
  Size modulus = 1;
  for (Ref ref = first.ref;;) {
    rest = rest + Index::of(ref) * -(first.coefficient * modulus);
    modulus *= nest.extent_of(ref);
    const auto next = std::ranges::find_if(rest.terms, [&](const Index::Term& term) {
      const Instr& digit = nest.code[term.ref];
      return digit.kind == Instr::Kind::digit && digit.indices[0] == low.indices[0] &&
             digit.indices[1].offset == low.indices[1].offset * modulus &&
             term.coefficient == first.coefficient * modulus;
    });
    if (next != rest.terms.end()) {
      ref = next->ref;
      continue;
    }
    const auto joined = linear_digit(nest, low.indices[0], low.indices[1].offset,
                                     nest.code[ref].wraps ? std::optional(modulus) : std::nullopt);
    return joined ? std::optional(rest + *joined * first.coefficient) : std::nullopt;
  }
}

}  // namespace

std::optional<Range> range_of(const Nest& nest, const Index& index) {
  Range range{index.offset, index.offset};
  for (const auto& [ref, coefficient] : index.terms) {
    const bool rising = provably_le(0, coefficient);
    if (!rising && !provably_le(coefficient, 0)) return std::nullopt;
    (rising ? range.high : range.low) += coefficient * (nest.extent_of(ref) - 1);
  }
  return range;
}

std::optional<Index> linear_digit(const Nest& nest, const Index& position, const Size& divisor,
                                  const std::optional<Size>& modulus) {
  const auto divided = separate(nest, position, divisor);
  if (!divided) return std::nullopt;
  if (!modulus) return divided->first;
  const auto wrapped = separate(nest, divided->first, *modulus);
  return wrapped ? std::optional(wrapped->second) : std::nullopt;
}

Index away_from_borders(const Nest& nest, const Index& index) {
  Index free{index.offset};
  for (const auto& [ref, step] : index.terms) {
    const Instr& term = nest.code[ref];
    const bool is_position = term.kind == Instr::Kind::bound && nest.code[term.operands[0]].kind == Instr::Kind::index;
    free = free + (is_position ? nest.code[term.operands[0]].indices[0] : Index::of(ref)) * step;
  }
  return free;
}

Index flat_index(const Nest& nest, const std::vector<Index>& indices, const Shape& strides) {
  Index flat = dot(indices, strides);
  for (int k = 0; k < length(flat.terms); ++k) {
    if (nest.code[flat.terms[k].ref].kind != Instr::Kind::digit) continue;
    if (auto joined = join_digits(nest, flat, flat.terms[k])) {
      flat = std::move(*joined);
      k = -1;
    }
  }
  return flat;
}

std::optional<Split> helpful_split(const Nest& nest) {
  for (const Instr& digit : nest.code) {
    if (digit.kind != Instr::Kind::digit) continue;
    const Size& divisor = digit.indices[1].offset;
    for (const auto& [ref, coefficient] : digit.indices[0].terms) {
      if (ref >= length(nest.axes) || (nest.routing && nest.routing->source == nest.axes[ref].id)) continue;
      for (const Size& border : {divisor, digit.wraps ? divisor * digit.indices[2].offset : divisor}) {
        const auto inner = exact_div(border, provably_le(0, coefficient) ? coefficient : -coefficient);
        if (!inner || *inner == 1 || *inner == nest.axes[ref].extent) continue;
        if (exact_div(nest.axes[ref].extent, *inner)) return Split{nest.axes[ref].id, *inner};
      }
    }
  }
  return std::nullopt;
}

}  // namespace axfuse
