#pragma once

#include "target/ascend/values.h"

namespace axfuse::ascend {

/// Writes one piece of scalar code: addresses, int64 arithmetic, and what else the vector unit lacks. Floats come from
/// tiles, whose instructions are added to the program first.
class ScalarUnit {
 public:
  /// The code runs for each element along `span`, and for the tile's first position along other axes.
  ScalarUnit(Values& values, Span span) : values_(values), span_(std::move(span)) {}

  std::string value(Ref ref);
  /// As `value`, and never by reading the value's own tile.
  std::string evaluate(Ref ref);
  /// An index without its constant term.
  std::string sum(const Index& index);
  /// Where the current element is in a tile along `span`.
  [[nodiscard]] std::string position_in(const Operand& tile, const Span& span) const;
  /// The current element of such a tile.
  std::string read(const Operand& tile, const Span& span) { return read_at(tile, position_in(tile, span)); }
  std::string read_at(const Operand& tile, const std::string& position);

  // Each of these ends the code.
  [[nodiscard]] ScalarCode code_for(std::string result);
  void run(std::string statement, std::optional<TileId> writes = std::nullopt);
  void assign(const Operand& tile, const std::string& position, const std::string& result);

 private:
  [[nodiscard]] std::string counter(int axis) const;
  [[nodiscard]] bool needs_tile(Ref ref) const;

  Values& values_;
  Span span_;
  ScalarCode code_;
  std::set<Ref> defined_;
};

}  // namespace axfuse::ascend
