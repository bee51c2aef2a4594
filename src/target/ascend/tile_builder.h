#pragma once

#include <map>

#include "target/ascend/tile_program.h"

namespace axfuse::ascend {

/// How many elements a tile has room for, and how many of them hold data.
struct Frame {
  int rows = 1;
  int columns = 1;
  Valid valid;
};

/// Appends to a tile program.
class TileBuilder {
 public:
  [[nodiscard]] const TileProgram& program() const { return program_; }

  /// The C++ expression for a size.
  std::string number(const Size& size);
  /// The name of a pointer to an element of a buffer.
  std::string pointer(BufferId buffer, DType dtype, const Size& offset);

  Operand new_tile(DType dtype, const Frame& frame);
  /// A tile with as many elements as another.
  Operand new_tile_like(const Operand& other, DType dtype);
  void add(Step step) { program_.steps.push_back(std::move(step)); }

  /// Opens a loop. `define` gets the name of its counter, and gives the definitions that start each iteration.
  void open_loop(const std::string& first, const Size& count, const std::string& step,
                 const std::function<std::vector<std::string>(const std::string&)>& define);
  void close_loop();

  /// A flat instruction whose result is like its last operand.
  Operand compute(Opcode opcode, const std::vector<Operand>& operands, std::string immediate = {});
  Operand fill(DType dtype, const Frame& frame, ScalarCode value);
  Operand fill(DType dtype, const Frame& frame, Literal value);
  /// Keeps values that the type holds. Floats round to nearest even, and become integers by truncation.
  Operand convert(Operand value, DType dtype);
  /// A mask with a bit for each element.
  Operand compare(const Operand& a, const Operand& b, std::string_view mode);
  Operand select(const Operand& mask, const Operand& a, const Operand& b);
  /// Repeats each element of a vector along a row, or the whole vector in each row.
  Operand expand(const Operand& vector, const Frame& frame, bool along_rows);
  /// `frame` is the result's.
  Operand transpose(const Operand& value, const Frame& frame);
  /// Combines the float32 elements of each row, or of each column, into a vector.
  Operand reduce(Op combiner, const Operand& value, const Frame& frame, bool along_rows);

  /// A tile that holds some elements of global memory, if one is in reach. `place` names them.
  [[nodiscard]] std::optional<Operand> recall(BufferId buffer, const std::string& place) const;
  void remember(BufferId buffer, const std::string& place, const Operand& tile);
  void forget(BufferId buffer);

  [[nodiscard]] TileProgram finish() && { return std::move(program_); }

 private:
  std::string parameter(const LaunchArgument& wanted);

  TileProgram program_;
  int loop_count_ = 0;
  std::vector<std::map<std::pair<BufferId, std::string>, Operand>> held_;  ///< for each open loop
};

}  // namespace axfuse::ascend
