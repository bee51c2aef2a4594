#pragma once

#include "ops/request.h"

namespace axfuse::ops {

// Why a route would be slower than the next one for these shapes, or null. They do not assume that the call is valid.

[[nodiscard]] Obstacle scatter_misfit(const Request& request);
[[nodiscard]] Obstacle gather_misfit(const Request& request);
[[nodiscard]] Obstacle split_misfit(const Request& request);
[[nodiscard]] Obstacle cat_misfit(const Request& request);
[[nodiscard]] Obstacle cann_split_misfit(const Request& request);

}  // namespace axfuse::ops
