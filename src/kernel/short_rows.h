#pragma once

#include <functional>

#include "fuse/nest.h"

namespace axfuse {

/// Gives a flat nest whose rows are shorter than a vector a longer innermost loop, which runs over a small matrix or a
/// bundle of rows. Loads that broadcast then take digits of its position. A second nest runs any rows that are left.
///
/// `bundles_in` divides a number of rows by `rows_in_bundle`, if it can.
[[nodiscard]] std::vector<Nest> fill_vectors(Nest nest,
                                             const std::function<std::optional<Size>(const Size&)>& bundles_in);

}  // namespace axfuse
