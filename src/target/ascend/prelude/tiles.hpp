// Tiles at addresses of the unified buffer, and tensors in global memory, as PTO-ISA's types.

#include <cstdint>
#include <type_traits>

#include <pto/pto-inst.hpp>

// The chip's compiler reads each source for the host and the cube cores too.
#if defined(__DAV_VEC__) || defined(__CPU_SIM)
#define ON_VECTOR_CORE
using namespace pto;

template <typename T, int rows, int columns>
AICORE inline auto whole(int address) {
  Tile<TileType::Vec, T, rows, columns> tile;
  TASSIGN(tile, address);
  return tile;
}

template <typename T, int rows, int columns, BLayout layout = BLayout::RowMajor>
AICORE inline auto partial(int address, int valid_rows, int valid_columns) {
  Tile<TileType::Vec, T, rows, columns, layout, DYNAMIC, DYNAMIC> tile(valid_rows, valid_columns);
  TASSIGN(tile, address);
  return tile;
}

/// One element for each row of another tile. Such a column fills whole blocks.
constexpr int padded_rows(int rows) { return (rows + 31) / 32 * 32; }

template <typename T>
AICORE inline auto in_global(__gm__ T* first, int rows, int columns, int pitch) {
  using Sizes = pto::Shape<1, 1, 1, DYNAMIC, DYNAMIC>;
  using Strides = pto::Stride<1, 1, 1, DYNAMIC, 1>;
  return GlobalTensor<T, Sizes, Strides>(first, Sizes(rows, columns), Strides(pitch));
}

/// The gap between the rows of one transfer is an unsigned 32-bit count of bytes.
AICORE inline bool is_one_transfer(int columns, int64_t pitch) { return pitch >= columns && pitch < (1 << 28); }

#define TRANSFER(name, instruction)                                                                                  \
  template <typename T, int tile_rows, int tile_columns>                                                             \
  AICORE void name(int address, __gm__ uint8_t* base, int64_t offset, int rows, int columns, int64_t pitch) {        \
    if constexpr (tile_rows > 1) {                                                                                   \
      if (!is_one_transfer(columns, pitch)) {                                                                        \
        for (int r = 0; r < rows; ++r)                                                                               \
          name<T, 1, tile_columns>(address + r * tile_columns * sizeof(T), base, offset + r * pitch, 1, columns, 0); \
        return;                                                                                                      \
      }                                                                                                              \
    }                                                                                                                \
    auto tile = partial<T, tile_rows, tile_columns>(address, rows, columns);                                         \
    auto global = in_global((__gm__ T*)base + offset, rows, columns, tile_rows > 1 ? pitch : columns);               \
    instruction;                                                                                                     \
  }

template <typename To, typename From, int count>
AICORE void convert(int to, int from, RoundMode rounding) {
  auto result = whole<To, 1, count>(to);
  auto value = whole<From, 1, count>(from);
  TCVT(result, value, rounding);
}

/// The bytes of a mask with a bit for each element.
constexpr int mask_bytes(int count) { return padded_rows(count / 8); }
#endif
