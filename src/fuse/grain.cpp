#include "fuse/grain.h"

#include <algorithm>

namespace axfuse {

int64_t shortest_tile(AxisId axis, const std::vector<Stream>& streams, const Costs& costs) {
  double largest = 0;
  for (const Stream& stream : streams) largest = std::max(largest, stream.bytes);
  int64_t tile = 1;
  for (const Stream& stream : streams) {
    const int64_t stride = stream.stride(axis);
    if (stride != 0 && stream.bytes * 8 >= largest) tile = std::max(tile, (costs.run_elements + stride - 1) / stride);
  }
  return tile;
}

Grain grain_of(const std::vector<Axis>& axes, const std::vector<Stream>& streams, double work, const Costs& costs) {
  Grain grain{work};
  for (const Axis& axis : axes) {
    grain.tiles *= std::max(1.0, estimate(axis.extent) / static_cast<double>(shortest_tile(axis.id, streams, costs)));
  }
  return grain;
}

}  // namespace axfuse
