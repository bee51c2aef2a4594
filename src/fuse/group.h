#pragma once

#include <string>
#include <variant>
#include <vector>

#include "fuse/layout.h"
#include "fuse/loops.h"

namespace axfuse {

/// An axis as one digit of a buffer's dimension: the element at coordinate `c` belongs to position
/// `c / stride % extent` of the axis.
struct Place {
  AxisId axis = 0;
  int dimension = 0;
  Size stride;
  Size extent;
};

/// A load or store, with the places of the axes that run over whole dimensions.
struct Access {
  BufferId buffer = 0;
  bool writes = false;
  double bytes = 0;
  std::vector<Place> places;

  [[nodiscard]] const Place* place_of(AxisId axis) const;
};

/// A nest with what fusion needs to know of it.
struct Member {
  Member(int task, Nest nest, const std::vector<Buffer>& buffers);

  int task;
  Nest nest;
  std::vector<Access> accesses;
  std::vector<Stream> streams;

  /// For how many iterations each of some streams walks on in memory or stays put. Empty if they all do to the end.
  [[nodiscard]] std::optional<int64_t> unbroken_run(const std::vector<Stream>& some) const;
};

/// Nests that run tile by tile over shared axes. In each tile they run in order, each with its own inner loops, and a
/// value that one writes and another reads stays in cache.
struct Group {
  std::vector<Member> members;
  std::vector<Axis> shared;  ///< every member has them; the roles here mean nothing

  /// One nest, sharing every axis that tiles could cut.
  [[nodiscard]] static Group of(int task, Nest nest, const Loops& loops);

  [[nodiscard]] double work() const;
  [[nodiscard]] std::vector<Stream> streams() const;
  /// Whether some member gives a shared axis this role.
  [[nodiscard]] bool uses_as(AxisId axis, Role role) const;
  /// Whether a shared axis is parallel in every member.
  [[nodiscard]] bool keeps(AxisId axis) const;
  /// The shared axes, from outermost to innermost in memory.
  [[nodiscard]] std::vector<Axis> in_memory_order() const;
  [[nodiscard]] std::vector<Axis> kept_in_memory_order() const;
};

/// Whether two accesses must keep their order.
[[nodiscard]] bool conflict(const Access& a, const Access& b, const std::vector<Buffer>& buffers);

}  // namespace axfuse
