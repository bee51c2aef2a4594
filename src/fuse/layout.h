#pragma once

#include <vector>

#include "fuse/loops.h"

namespace axfuse {

/// How one load or store moves through memory.
struct Stream {
  BufferId buffer = 0;
  bool writes = false;
  double bytes = 0;                                 ///< estimated, counting each element once
  std::vector<std::pair<AxisId, int64_t>> strides;  ///< estimated magnitudes, for the axes that it moves along

  /// Which factor of a product it reads.
  enum class Factor : uint8_t { none, rows, panels } factor = Factor::none;

  [[nodiscard]] int64_t stride(AxisId axis) const;
  [[nodiscard]] bool moves_along(AxisId axis) const { return stride(axis) != 0; }
};

/// The accesses to buffers that already have strides.
[[nodiscard]] std::vector<Stream> streams_of(const Nest& nest, const std::vector<Buffer>& buffers);

/// `axes` from outermost to innermost in memory. Where streams disagree the largest decides; where none has an
/// opinion the given order stays.
[[nodiscard]] std::vector<AxisId> memory_order(std::vector<AxisId> axes, std::vector<Stream> streams);

[[nodiscard]] std::vector<AxisId> axis_ids(const Nest& nest);

/// Dense strides for `shape` whose dimensions are nested as those of `like` are.
[[nodiscard]] Shape dense_strides(const Shape& shape, const Shape& like);

/// Dense strides for the buffer that a nest stores to, which follow the order in which it reads.
[[nodiscard]] Shape natural_strides(const Nest& nest, const Instr& store, const std::vector<Buffer>& buffers);

}  // namespace axfuse
