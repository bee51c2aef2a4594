#include "target/ascend/tile_program.h"

#include "ir/support.h"

namespace axfuse::ascend {

std::vector<Use> uses_of(const Step& step) {
  std::vector<Use> uses;
  const auto add_scalar_reads = [&](const ScalarCode& code) {
    for (const TileId tile : code.tiles) uses.push_back({Use::Of::tile, tile});
    for (const BufferId buffer : code.buffers) uses.push_back({Use::Of::buffer, buffer});
  };
  if (const auto* compute = std::get_if<Compute>(&step)) {
    add_scalar_reads(compute->immediate);
    for (const Operand& operand : compute->operands) uses.push_back({Use::Of::tile, operand.tile, Pipe::vector});
    if (compute->work) uses.push_back({Use::Of::tile, *compute->work, Pipe::vector, true});
    uses.push_back({Use::Of::tile, compute->result.tile, Pipe::vector, true});
  } else if (const auto* transfer = std::get_if<Transfer>(&step)) {
    add_scalar_reads(transfer->offset);
    uses.push_back({Use::Of::buffer, transfer->buffer, transfer->pipe, transfer->pipe == Pipe::store});
    uses.push_back({Use::Of::tile, transfer->tile.tile, transfer->pipe, transfer->pipe == Pipe::load});
  } else if (const auto* each = std::get_if<ForEach>(&step)) {
    add_scalar_reads(each->code);
    if (each->writes) uses.push_back({Use::Of::tile, *each->writes, Pipe::scalar, true});
  }
  return uses;
}

int end_of_loop(const std::vector<Step>& steps, int start) {
  int depth = 0;
  for (int k = start; k < length(steps); ++k) {
    if (std::holds_alternative<Loop>(steps[k])) ++depth;
    if (std::holds_alternative<EndLoop>(steps[k]) && --depth == 0) return k;
  }
  fail("a loop of a tile program does not end");
}

}  // namespace axfuse::ascend
