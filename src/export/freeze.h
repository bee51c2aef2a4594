#pragma once

#include "export/plain_host.h"
#include "target/cpu/jit.h"

namespace axfuse {

/// Computes once all that depends on frozen inputs alone, packed weights included, and keeps a copy of what calls
/// still need. `state` has a tensor for each input that callers will not pass.
[[nodiscard]] FrozenGraph freeze(Graph graph, const std::vector<std::optional<TensorView>>& state, const cpu::Jit& jit,
                                 const Threads& threads);

}  // namespace axfuse
