#include "target/cuda/chains.h"

#include "ir/support.h"

namespace axfuse::cuda {
namespace {

constexpr double brief_work = 64 * 1024;
/// Each nest of a chain waits for memory at least once, and a few waits take as long as a launch.
constexpr int nest_limit = 8;
/// What a single block runs in a few such waits.
constexpr int64_t block_work = 2048;

/// Whether `holds` for each two accesses to a buffer that at least one of them writes.
template <typename Test>
bool all_conflicts(const Part& first, const Part& second, Test holds) {
  std::multimap<BufferId, const Instr*> earlier;
  for (const Nest& nest : first.nests) {
    for (const Instr& access : nest.code) {
      if (access.touches_memory()) earlier.emplace(access.buffer, &access);
    }
  }
  for (const Nest& nest : second.nests) {
    for (const Instr& access : nest.code) {
      for (auto [other, end] = earlier.equal_range(access.buffer); other != end; ++other) {
        if ((access.is_store() || other->second->is_store()) && !holds(*other->second, access)) return false;
      }
    }
  }
  return true;
}

/// Whether each row of the second needs only the one element that the same row of the first has.
bool continues_rows(const Part& first, const Part& second) {
  const auto rows = [](const Part& part) {
    return transformed(std::span(part.nests[0].axes).first(part.row_axes), std::mem_fn(&Axis::extent));
  };
  const auto is_row = [&](const Index::Term& term) { return term.ref < first.row_axes; };
  return rows(first) == rows(second) && all_conflicts(first, second, [&](const Instr& a, const Instr& b) {
           const Index& offset = a.indices[0];
           return offset == b.indices[0] && length(offset.terms) == first.row_axes &&
                  std::ranges::all_of(offset.terms, is_row);
         });
}

bool fits_a_block(const Part& part) {
  const auto is_bounded = [](const Axis& axis) {
    return provably_le(axis.extent, block_work) && axis.role != Role::ragged;
  };
  return std::ranges::all_of(part.nests, [&](const Nest& nest) {
    return nest.work() <= block_work && std::ranges::all_of(nest.axes, is_bounded);
  });
}

}  // namespace

bool is_brief(const Part& part) {
  double work = 0;
  for (const Nest& nest : part.nests) {
    if (!std::ranges::all_of(nest.axes, &Size::is_static, &Axis::extent)) return false;
    work += nest.work();
  }
  return work <= brief_work;
}

bool conflict(const Part& first, const Part& second) {
  return !all_conflicts(first, second, [](const Instr&, const Instr&) { return false; });
}

std::optional<Part> chained(const std::vector<const Part*>& parts) {
  const Part& last = *parts.back();
  Part all;
  bool by_rows = true;
  bool in_one_block = true;
  for (const Part* part : parts) {
    if (part->lead != Part::Lead::rows || length(all.nests) + length(part->nests) > nest_limit) return std::nullopt;
    by_rows = by_rows && (part == &last || continues_rows(*part, last)) && part->nests[0].work() <= brief_work;
    in_one_block = in_one_block && fits_a_block(*part);
    all.nests.insert(all.nests.end(), part->nests.begin(), part->nests.end());
    all.guards.insert(all.guards.end(), part->guards.begin(), part->guards.end());
    all.scratch.insert(part->scratch.begin(), part->scratch.end());
  }
  if (by_rows) {
    all.row_axes = last.row_axes;
    return all;
  }
  all.scratch.clear();
  return in_one_block ? std::optional(std::move(all)) : std::nullopt;
}

}  // namespace axfuse::cuda
