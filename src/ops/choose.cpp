#include "ops/choose.h"

#include <fmt/ranges.h>

namespace axfuse::ops {
namespace {

Obstacle obstacle_to(const Route& route, Request& request, Platform& platform, const Overrides& overrides) {
  if (overrides.switched_off.contains(route.name)) return "it is switched off";
  // Fit comes first because it is the cheaper test, and turns most small calls away.
  const Obstacle misfit = misfit_of(route, request, overrides);
  return misfit != nullptr ? misfit : route.unavailable(request, platform);
}

}  // namespace

Obstacle misfit_of(const Route& route, const Request& request, const Overrides& overrides) {
  const bool is_kernel = route.action == Action::kernel;
  const bool tests_fit = !is_kernel || (request.device == Device::cpu && !overrides.kernels_fit_all);
  return tests_fit && request.unreadable == nullptr && request.has_axis() ? route.misfit(request) : nullptr;
}

const Route* choose(Request& request, Platform& platform, const Overrides& overrides, Passed* passed) {
  for (const Route& route : request.op->routes) {
    const Obstacle obstacle = obstacle_to(route, request, platform, overrides);
    if (obstacle == nullptr) return &route;
    if (passed != nullptr) passed->emplace_back(route.name, obstacle);
  }
  return nullptr;
}

void refuse_nonsense(const Request& request) {
  const Operator& op = *request.op;
  const auto refuse = [&](const std::string& complaint) {
    throw UserError(ErrorKind::runtime, fmt::format("{}: {}", op.name, complaint));
  };
  if (!op.reductions.empty() && !request.reduce.empty() && !contains(op.reductions, request.reduce)) {
    refuse(fmt::format("reduce is \"{}\" and must be one of {}", request.reduce, fmt::join(op.reductions, ", ")));
  }
  if (op.family != Family::split || request.unreadable != nullptr || !request.has_axis()) return;
  const int64_t extent = request.self().sizes[request.axis()];
  int64_t total = 0;
  for (const int64_t size : request.split_sizes) {
    if (size < 0) refuse(fmt::format("split_sizes has the negative size {}", size));
    if (__builtin_add_overflow(total, size, &total)) refuse("the sum of split_sizes overflows");
  }
  if (total != extent)
    refuse(fmt::format("split_sizes sum to {}, but dimension {} has size {}", total, request.dim, extent));
}

}  // namespace axfuse::ops
