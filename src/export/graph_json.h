#pragma once

#include <string>
#include <string_view>

#include "export/frozen.h"

namespace axfuse {

/// All of a frozen graph but the bytes of its weights, as docs/format.md describes it.
[[nodiscard]] std::string to_json_text(const FrozenGraph& frozen);

/// Checks each node against its primitive's rules as it is read. Throws `std::exception` for anything wrong.
[[nodiscard]] FrozenGraph from_json_text(std::string_view text);

}  // namespace axfuse
