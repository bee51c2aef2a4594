#pragma once

#include "fuse/ordering.h"

namespace axfuse {

/// Holds each check back until a nest reads the same indices, and runs it there. That saves a pass over them, but only
/// suits a device that a failure stops: the nest may already have written.
class WaitingChecks {
 public:
  WaitingChecks(const Loops& loops, Ordering& ordering) : loops_(loops), ordering_(ordering) {}

  void add_nest(Nest nest);
  /// Gives the checks that still wait loops of their own.
  void flush();

 private:
  const Loops& loops_;
  Ordering& ordering_;
  std::vector<Nest> waiting_;
};

}  // namespace axfuse
