#pragma once

#include "target/ascend/values.h"

namespace axfuse::ascend {

/// The tile of a load: one that is still at hand, or a transfer. Empty where the scalar unit reads the elements faster.
[[nodiscard]] std::optional<Operand> load(Values& values, Ref ref);

/// Whether a load's tile comes in whole rows.
[[nodiscard]] bool moves_rows(Values& values, Ref ref);

/// Writes or adds a tile along `span` to the place of a store.
void store(Values& values, const Instr& instr, const Span& span, Operand tile);

}  // namespace axfuse::ascend
