#pragma once

#include <functional>
#include <map>

#include "fuse/group.h"
#include "ir/launch.h"
#include "kernel/scratch.h"

namespace axfuse {

/// Work that needs no barrier between an accelerator's cores: independent rows, in each of which the nests run in
/// order. A launch runs one part, or several side by side.
struct Part {
  /// What the first axis means.
  enum class Lead : uint8_t {
    rows,    ///< nothing special
    chunks,  ///< the reduced or scattered axes of one nest are dealt out along it, to partial results
    owners,  ///< the one nest's destinations are dealt out along it, and each owner meets its sources in order
  };

  /// Each starts with the same `row_axes` axes, and has its others in memory order. An access has the element's offset
  /// in its buffer, and for `scratch` then also its offset among the elements of one row.
  std::vector<Nest> nests;
  int row_axes = 0;
  Lead lead = Lead::rows;
  /// Buffers that no other part touches, with the elements that each row has of them.
  std::map<BufferId, Size> scratch;
  std::vector<EmptyAxisGuard> guards;
};

/// The parts of one inner list are independent, and need the lists before to have finished.
using PartSequence = std::vector<std::vector<Part>>;

class PartBuilder {
 public:
  /// Scatters combine atomically, so their sources become parallel unless they are `ordered`.
  PartBuilder(std::vector<AxisId> rows, bool ordered, Loops& loops);

  void lead_with(Part::Lead lead, const Size& extent);
  /// Makes a buffer scratch. `access` is any access to it.
  void keep_inside(BufferId buffer, const Access& access);
  /// Keeps copies of a result, one for each chunk, inside.
  void keep_copies(BufferId copies) { part_.scratch[copies] = loops_.buffers[copies].strides[0]; }
  /// `redirect` sees each access before it is made flat.
  void add(const Member& member, const std::function<void(Instr&)>& redirect = {});

  [[nodiscard]] Part finish() &&;

 private:
  void flatten(const Nest& nest, Instr& access) const;

  std::vector<AxisId> rows_;
  bool ordered_;
  Loops& loops_;
  std::optional<Axis> lead_;
  std::map<BufferId, ScratchLayout> layouts_;
  Part part_;
};

/// A nest's axes that have one of the roles, in loop order.
[[nodiscard]] std::vector<AxisId> axes_with(const Member& member, std::initializer_list<Role> roles);
[[nodiscard]] Size extent_of(const Nest& nest, const std::vector<AxisId>& axes);

/// The parts for one nest. With several `chunks`, its reductions leave partial results that a later part merges.
[[nodiscard]] PartSequence in_chunks(const Member& member, std::vector<AxisId> rows, const Size& chunks, Loops& loops);

/// The parts that run a group: one for all its nests if they share enough rows, and otherwise what `alone` makes of
/// each. `scratch` lists the buffers that no other group touches.
[[nodiscard]] PartSequence parts_of(const Group& group, const std::vector<BufferId>& scratch, bool ordered,
                                    Loops& loops, const std::function<PartSequence(const Member&)>& alone);

}  // namespace axfuse
