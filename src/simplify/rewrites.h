#pragma once

#include <optional>
#include <vector>

#include "ir/tensor.h"

namespace axfuse {

/// A cheaper equal of `node`, built at `site`, if a local rule gives one. `sole_use[k]` says that nothing else uses
/// operand k.
[[nodiscard]] std::optional<Tensor> rewrite(Site site, const Node& node, const std::vector<bool>& sole_use);

}  // namespace axfuse
