#pragma once

#include <string>
#include <variant>
#include <vector>

#include "fuse/nest.h"
#include "ir/launch.h"
#include "target/ascend/instructions.h"

namespace axfuse::ascend {

// What one vector core does for a part: loops around instructions on tiles in its unified buffer. Numbers that the
// scalar unit works out, such as offsets and the lengths of tails, are C++ expressions.

using TileId = int;

struct Tile {
  int rows = 1;
  int row_bytes = 0;
  /// The loop whose iterations take turns with two copies of the tile, so that transfers overlap with arithmetic.
  std::optional<int> doubled_in;
  int address = 0;

  [[nodiscard]] int bytes() const { return rows * row_bytes; }
  [[nodiscard]] int end() const { return address + bytes() * (doubled_in ? 2 : 1); }
};

/// A tile as elements of one type.
struct Operand {
  TileId tile = 0;
  DType dtype = DType::float32;

  [[nodiscard]] Operand as(DType other) const { return {tile, other}; }
};

/// How much of a tile holds data. Flat instructions also compute on the rest, whose results nothing reads.
struct Valid {
  std::string rows = "1";
  std::string columns = "1";
};

/// Code for the scalar unit. Where it runs for each row or element, `r` and `c` count those.
struct ScalarCode {
  std::vector<std::string> statements;
  std::string value;
  std::vector<TileId> tiles;      ///< that it reads
  std::vector<BufferId> buffers;  ///< that it reads straight from global memory
};

/// An instruction of the vector pipe.
struct Compute {
  Opcode opcode = Opcode::tadd;
  Operand result;
  std::vector<Operand> operands;
  ScalarCode immediate;  ///< a number, a comparison or a rounding
  Valid valid;
  std::optional<TileId> work;  ///< that it overwrites on the way
};

/// A copy between a tile and global memory.
struct Transfer {
  /// What lies contiguous in global memory. `offset` is computed for each.
  enum class Grain : uint8_t {
    tile,     ///< rows that are `pitch` apart
    row,      ///< each row
    element,  ///< each element, which has a row of the tile to itself; rows of `valid` start `pitch` rows apart
  };

  Pipe pipe = Pipe::load;
  Operand tile;
  BufferId buffer = 0;
  std::string pointer;
  Grain grain = Grain::tile;
  ScalarCode offset;
  std::string pitch = "0";
  Valid valid;
  bool adds = false;     ///< atomically
  bool ordered = false;  ///< each piece lands before the next
};

/// Scalar code for each valid element.
struct ForEach {
  ScalarCode code;
  Valid valid;
  std::optional<TileId> writes;
};

/// `for (i<number> = first; i<number> < count; i<number> += step)`, up to the matching `EndLoop`.
struct Loop {
  int number = 0;
  std::string first, count, step;
  std::vector<std::string> definitions;
};
struct EndLoop {};

/// `from` raises a flag for `to` once its earlier instructions have finished.
struct SetFlag {
  Pipe from, to;
};
/// `to` stops until the flag is up, and lowers it.
struct WaitFlag {
  Pipe from, to;
};
/// A pipe finishes its earlier instructions. Without one, they may overlap with the later ones.
struct PipeBarrier {
  Pipe pipe;
};

using Step = std::variant<Compute, Transfer, ForEach, Loop, EndLoop, SetFlag, WaitFlag, PipeBarrier>;

struct TileProgram {
  std::vector<LaunchArgument> parameters;  ///< named `p0`, `p1`, ...
  std::vector<Tile> tiles;                 ///< whose addresses are named `t0`, `t1`, ...
  std::vector<Step> steps;
  Size tasks;  ///< the iterations of the outermost loop, which the cores share

  [[nodiscard]] int columns(const Operand& operand) const {
    return tiles[operand.tile].row_bytes / byte_size(operand.dtype);
  }
  [[nodiscard]] int elements(const Operand& operand) const { return tiles[operand.tile].rows * columns(operand); }
};

/// One read or write that a step makes.
struct Use {
  enum class Of : uint8_t { tile, buffer, flag };
  Of of = Of::tile;
  int id = 0;
  Pipe pipe = Pipe::scalar;
  bool writes = false;

  auto operator<=>(const Use&) const = default;
};

[[nodiscard]] std::vector<Use> uses_of(const Step& step);

/// The position of the `EndLoop` that matches the `Loop` at `start`.
[[nodiscard]] int end_of_loop(const std::vector<Step>& steps, int start);

}  // namespace axfuse::ascend
