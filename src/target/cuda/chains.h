#pragma once

#include "kernel/part.h"

namespace axfuse::cuda {

/// Whether a part takes about as long as its launch, however it is dealt out to threads.
[[nodiscard]] bool is_brief(const Part& part);

/// Whether one part writes a buffer that the other touches.
[[nodiscard]] bool conflict(const Part& first, const Part& second);

/// One part that runs all in order, if that is faster than a launch for the last. The others are independent.
[[nodiscard]] std::optional<Part> chained(const std::vector<const Part*>& parts);

}  // namespace axfuse::cuda
