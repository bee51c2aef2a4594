#pragma once

#include <set>

#include "ops/table.h"

namespace axfuse::ops {

/// Departures from the table, for tests and for the benchmark that sets the fit tests.
struct Overrides {
  std::set<std::string, std::less<>> switched_off;
  bool kernels_fit_all = false;
};

/// The routes that were passed over, each with the reason.
using Passed = std::vector<std::pair<std::string_view, Obstacle>>;

/// Why a route does not fit the shapes, or null. It needs no more than the first two tensors.
[[nodiscard]] Obstacle misfit_of(const Route& route, const Request& request, const Overrides& overrides);

/// The first route that fits and is available, or null.
[[nodiscard]] const Route* choose(Request& request, Platform& platform, const Overrides& overrides,
                                  Passed* passed = nullptr);

/// Throws `UserError` for an unknown reduction or sizes that do not split the axis, which no route may be given.
void refuse_nonsense(const Request& request);

}  // namespace axfuse::ops
