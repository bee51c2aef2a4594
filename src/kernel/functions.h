#pragma once

#include "kernel/sweeps.h"

namespace axfuse {

/// Turns the nests of all drafts into calls of as few functions as possible, and returns those functions.
///
/// A function is a nest in which an access's `buffer` is the number of the argument that holds its address, or one a
/// few elements away. Every size is a constant or the symbol whose number is that of its argument. Nests that differ
/// only in those addresses are one function, and so are many that differ in long extents and strides: code does not
/// grow with the number of like pieces.
[[nodiscard]] std::vector<Nest> extract_functions(const std::vector<SweepDraft*>& drafts, TileSymbols symbols);

}  // namespace axfuse
