#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "ir/dtype.h"

namespace axfuse::ascend {

// What the vector cores of the A2 and A3 chips offer through PTO-ISA.

/// The unified buffer has 192 KB, and PTO-ISA keeps the last 8 for itself.
inline constexpr int usable_bytes = 184 * 1024;
/// Tiles and their rows start at multiples of this.
inline constexpr int block_bytes = 32;
/// One transfer moves at most this many rows.
inline constexpr int row_limit = 4095;
/// Both sides of a transposed tile are multiples of this.
inline constexpr int transposed_side = 32;

/// Each runs its own instructions in order of issue, and waits for another only at a flag.
enum class Pipe : uint8_t { scalar, vector, load, store };
inline constexpr int pipe_count = 4;

constexpr std::string_view name_of(Pipe pipe) {
  return std::array<std::string_view, pipe_count>{"PIPE_S", "PIPE_V", "PIPE_MTE2", "PIPE_MTE3"}[static_cast<int>(pipe)];
}

/// A set of types.
template <typename... Types>
constexpr unsigned set_of(Types... types) {
  return (0U | ... | (1U << static_cast<int>(types)));
}

inline constexpr unsigned floats = set_of(DType::float32);
inline constexpr unsigned words = set_of(DType::int32);
inline constexpr unsigned numbers = floats | words;
/// Instructions that only move elements see them as integers of their size.
inline constexpr unsigned movable = set_of(DType::uint8, DType::int16, DType::int32);
inline constexpr unsigned convertible = numbers | movable | set_of(DType::int8, DType::float16, DType::bfloat16);
inline constexpr unsigned atomically_added =
    numbers | set_of(DType::float16, DType::bfloat16, DType::int16, DType::int8);

/// Whether an instruction sees its tiles as one run of elements, or as rows and columns.
enum class Layout : uint8_t { flat, matrix };

// The PTO-ISA instruction in lower case, which is also its function in the prelude; layout; the types it takes.
#define AXFUSE_TILE_INSTRUCTIONS(ROW)   \
  ROW(tadd, flat, numbers)              \
  ROW(tsub, flat, numbers)              \
  ROW(tmul, flat, numbers)              \
  ROW(tmin, flat, numbers)              \
  ROW(tmax, flat, numbers)              \
  ROW(tdiv, flat, floats)               \
  ROW(tabs, flat, floats)               \
  ROW(tsqrt, flat, floats)              \
  ROW(texp, flat, floats)               \
  ROW(tlog, flat, floats)               \
  ROW(tand, flat, set_of(DType::int16)) \
  ROW(tor, flat, set_of(DType::int16))  \
  ROW(tadds, flat, numbers)             \
  ROW(tmuls, flat, numbers)             \
  ROW(tshls, flat, words)               \
  ROW(tshrs, flat, words)               \
  ROW(texpands, flat, movable | floats) \
  ROW(tcvt, flat, convertible)          \
  ROW(tcmp, flat, numbers)              \
  ROW(tsel, flat, numbers)              \
  ROW(trowexpand, matrix, movable)      \
  ROW(tcolexpand, matrix, movable)      \
  ROW(ttrans, matrix, movable)          \
  ROW(trowsum, matrix, floats)          \
  ROW(trowmax, matrix, floats)          \
  ROW(trowmin, matrix, floats)          \
  ROW(tcolsum, matrix, floats)          \
  ROW(tcolmax, matrix, floats)          \
  ROW(tcolmin, matrix, floats)

enum class Opcode : uint8_t {
#define AXFUSE_ROW(name, layout, types) name,
  AXFUSE_TILE_INSTRUCTIONS(AXFUSE_ROW)
#undef AXFUSE_ROW
};

struct OpcodeInfo {
  std::string_view name;
  Layout layout;
  unsigned types;
};

inline constexpr std::array opcode_table = {
#define AXFUSE_ROW(name, layout, types) OpcodeInfo{#name, Layout::layout, types},
    AXFUSE_TILE_INSTRUCTIONS(AXFUSE_ROW)
#undef AXFUSE_ROW
};

constexpr const OpcodeInfo& describe(Opcode opcode) { return opcode_table[static_cast<int>(opcode)]; }

/// The integer type as which elements of a type are moved.
constexpr DType bits_of(DType dtype) {
  const int bytes = byte_size(dtype);
  return bytes == 1 ? DType::uint8 : (bytes == 2 ? DType::int16 : (bytes == 4 ? DType::int32 : DType::int64));
}

/// The type that a conversion has to pass through, or none if `tcvt` does it at once. Bool counts as uint8.
constexpr std::optional<DType> waypoint(DType from, DType to) {
  if (byte_size(from) == 1) return to == DType::float16 ? std::nullopt : std::optional(DType::float16);
  if (from == DType::float32) return byte_size(to) == 1 ? std::optional(DType::float16) : std::nullopt;
  const bool direct = to == DType::float32 || (from == DType::int32 && to == DType::int16) ||
                      (from == DType::float16 && (byte_size(to) == 1 || to == DType::int32));
  return direct ? std::nullopt : std::optional(DType::float32);
}

}  // namespace axfuse::ascend
