#pragma once

#include <cstddef>
#include <cstdint>

namespace axfuse::trace::limits {

inline constexpr size_t mebibyte = size_t{1} << 20;

/// A gzip file may unpack to `unpacked_bytes`, or to `packing_ratio` times its size if that is more.
inline constexpr int64_t unpacked_bytes = 256 * mebibyte;
inline constexpr int64_t packing_ratio = 200;

inline constexpr int json_depth = 128;

/// One JSON event, CSV row or database cell, and all that a JSON file holds beside its events.
inline constexpr size_t record_bytes = 64 * mebibyte;

/// In nanoseconds, either side of zero. The difference of two times cannot overflow.
inline constexpr int64_t time = (int64_t{1} << 62) - 1;

}  // namespace axfuse::trace::limits
