#pragma once

#include <string>
#include <variant>

#include "fuse/align.h"

namespace axfuse {

/// Proof that two groups can share a kernel, with the mapping of their axes. Only `can_fuse` makes one.
class FusionPlan {
 private:
  explicit FusionPlan(std::vector<Match> matches) : matches_(std::move(matches)) {}
  friend std::variant<FusionPlan, std::string> can_fuse(const Group&, const Group&, const Costs&);
  friend Group fuse(const FusionPlan&, Group, Group, Loops&);

  std::vector<Match> matches_;
};

/// Finds one tiling that serves both groups, or says what prevents it. Changes nothing.
[[nodiscard]] std::variant<FusionPlan, std::string> can_fuse(const Group& first, const Group& second,
                                                             const Costs& costs);

/// Merges the two groups of a plan. The result can fuse again.
[[nodiscard]] Group fuse(const FusionPlan& plan, Group first, Group second, Loops& loops);

}  // namespace axfuse
