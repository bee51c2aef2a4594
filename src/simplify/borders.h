#pragma once

#include <optional>

#include "ir/tensor.h"

namespace axfuse {

/// A value among constants, as in padding or the gradient of a slice, as a choice at each element. A GPU's threads
/// then read it where it is, and its users need no copy with the borders in it.
[[nodiscard]] std::optional<Tensor> choose_at_borders(Site site, const Node& node);

}  // namespace axfuse
