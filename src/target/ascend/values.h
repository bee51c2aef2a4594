#pragma once

#include <map>
#include <set>

#include "target/ascend/tile_builder.h"
#include "target/ascend/tiling.h"

namespace axfuse::ascend {

/// Where a tile lies along one axis, as C++ expressions.
struct Cursor {
  std::string origin = "0";
  std::string count = "1";
};

/// The values of a legal nest on one tile, each computed when it is first asked for. A value has a tile only along the
/// axes that it varies with.
class Values {
 public:
  /// `stored` lists the buffers that the part writes.
  Values(TileBuilder& builder, const Nest& nest, const Tiling& tiling, const std::vector<Cursor>& cursors,
         const std::set<BufferId>& stored);

  TileBuilder& builder;
  const Nest& nest;
  const Tiling& tiling;
  const std::vector<Cursor>& cursors;
  const std::vector<AxisSet> varies;

  [[nodiscard]] Span span_of(Ref ref) const;
  [[nodiscard]] Frame frame_of(const Span& span) const;

  /// The value along `span`, which has at least the axes of its own.
  Operand tile(Ref ref, const Span& span);
  Operand tile(Ref ref) { return tile(ref, span_of(ref)); }

  /// Whether the vector unit computes the value.
  [[nodiscard]] bool has_instruction(Ref ref) const;
  /// Whether the scalar unit may read a buffer through its cache, which does not see this kernel's stores.
  [[nodiscard]] bool is_read_only(BufferId buffer) const { return !stored_.contains(buffer); }

 private:
  Operand compute(Ref ref, const Span& span);
  Operand apply(Ref ref, const Span& span);
  Operand mask(Ref condition, const Span& span);
  Operand by_scalar_unit(Ref ref, const Span& span);

  const std::set<BufferId>& stored_;
  std::map<std::pair<Ref, Span>, Operand> tiles_, masks_;
};

}  // namespace axfuse::ascend
