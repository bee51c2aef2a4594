#include "fuse/checks.h"

#include "fuse/digits.h"
#include "fuse/nest_builder.h"
#include "ir/support.h"

namespace axfuse {
namespace {

/// Each nest is compared with every check that waits.
constexpr int waiting_limit = 64;

/// For each axis of `checker`, a position in terms of the axes of `nest`, such that the nest passes through all.
std::optional<std::vector<Index>> positions_within(const Nest& nest, Index theirs, const Nest& checker,
                                                   const Index& own) {
  std::vector<Index> positions(checker.axes.size());
  for (int axis = 0; axis < length(positions); ++axis) {
    for (Size covered = 1; covered != checker.axes[axis].extent;) {
      const auto digit = std::ranges::find(theirs.terms, own.coefficient(axis) * covered, &Index::Term::coefficient);
      if (digit == theirs.terms.end() || digit->ref >= length(nest.axes)) return std::nullopt;
      positions[axis] = positions[axis] + Index::of(digit->ref) * covered;
      covered *= nest.axes[digit->ref].extent;
      theirs.terms.erase(digit);
    }
  }
  return theirs.offset == own.offset ? std::optional(positions) : std::nullopt;
}

/// `nest` with the checks of `checker` in it, if it reads all the same elements anyway.
std::optional<Nest> with_checks(const Nest& nest, const Nest& checker, const std::vector<Buffer>& buffers) {
  const auto is_load = [](const Instr& instr) { return instr.kind == Instr::Kind::load; };
  const auto checked = std::ranges::find_if(checker.code, is_load);
  const auto always_runs = [](const Axis& axis) { return axis.role != Role::ragged && provably_le(1, axis.extent); };
  if (checked == checker.code.end() || !std::ranges::all_of(nest.axes, always_runs)) return std::nullopt;
  const Shape& strides = buffers[checked->buffer].strides;
  for (const Instr& load : nest.code) {
    if (!is_load(load) || load.buffer != checked->buffer) continue;
    const auto positions = positions_within(nest, flat_index(nest, load.indices, strides), checker,
                                            flat_index(checker, checked->indices, strides));
    if (!positions) continue;
    NestBuilder builder(nest.axes);
    builder.copy(checker, *positions);
    builder.copy(nest, own_positions(length(nest.axes)));
    return std::move(builder).finish();
  }
  return std::nullopt;
}

}  // namespace

void WaitingChecks::add_nest(Nest nest) {
  if (!nest.code.back().is_store()) {
    if (length(waiting_) == waiting_limit) flush();
    return waiting_.push_back(std::move(nest));
  }
  const BufferId written = nest.code.back().buffer;
  // An input may be what a check reads under another name.
  if (loops_.buffers[written].is_input) flush();
  for (Nest& checker : std::exchange(waiting_, {})) {
    if (std::ranges::find(checker.code, written, &Instr::buffer) != checker.code.end()) {
      ordering_.add_nest(std::move(checker));
    } else if (std::optional<Nest> both = with_checks(nest, checker, loops_.buffers)) {
      nest = std::move(*both);
    } else {
      waiting_.push_back(std::move(checker));
    }
  }
  ordering_.add_nest(std::move(nest));
}

void WaitingChecks::flush() {
  for (Nest& checker : std::exchange(waiting_, {})) ordering_.add_nest(std::move(checker));
}

}  // namespace axfuse
