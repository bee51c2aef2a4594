#include "target/ascend/verify.h"

#include <set>

#include "ir/support.h"
#include "target/ascend/races.h"

namespace axfuse::ascend {
namespace {

void verify_tile(const Tile& tile, TileId id) {
  if (tile.address < 0 || tile.end() > usable_bytes)
    fail("tile {} ends at byte {}, beyond the {} of the unified buffer", id, tile.end(), usable_bytes);
  if (tile.address % block_bytes != 0 || tile.row_bytes % block_bytes != 0)
    fail("tile {} or its rows are not aligned to {} bytes", id, block_bytes);
}

void verify_types(const Compute& compute) {
  const auto& [name, layout, types] = describe(compute.opcode);
  std::vector<Operand> data = compute.operands;
  // The mask that `tcmp` makes and `tsel` takes first has a bit for each element.
  if (compute.opcode == Opcode::tsel) data.erase(data.begin());
  if (compute.opcode != Opcode::tcmp) data.push_back(compute.result);
  const DType first = data.front().dtype;
  for (const Operand& operand : data) {
    if ((types & set_of(operand.dtype)) == 0) fail("the chip has no {} for {}", name, info(operand.dtype).name);
    if (compute.opcode != Opcode::tcvt && operand.dtype != first) fail("the operands of {} differ in type", name);
  }
  if (compute.opcode == Opcode::tcvt && waypoint(first, compute.result.dtype))
    fail("the chip has no tcvt from {} to {}", info(first).name, info(compute.result.dtype).name);
  if (compute.opcode == Opcode::tcmp && !is_float(first) && compute.immediate.value != "CmpMode::EQ")
    fail("the chip has no tcmp that orders integers");
}

void verify_shapes(const Compute& compute, const TileProgram& program) {
  const Tile& result = program.tiles[compute.result.tile];
  if (compute.opcode == Opcode::ttrans &&
      (result.rows % transposed_side != 0 || program.columns(compute.result) % transposed_side != 0)) {
    fail("the sides of a transposed tile are not multiples of {}", transposed_side);
  }
  if (describe(compute.opcode).layout != Layout::flat || compute.operands.empty()) return;
  const int count = program.elements(compute.operands.back());
  std::vector<Operand> all = compute.operands;
  all.push_back(compute.result);
  const int mask = compute.opcode == Opcode::tsel ? 0 : (compute.opcode == Opcode::tcmp ? length(all) - 1 : -1);
  for (int k = 0; k < length(all); ++k) {
    if (k == mask ? program.elements(all[k]) * 8 < count : program.elements(all[k]) != count)
      fail("the operands of {} differ in size", describe(compute.opcode).name);
  }
}

void verify_transfer(const Transfer& transfer, const TileProgram& program) {
  if (transfer.grain == Transfer::Grain::tile && program.tiles[transfer.tile.tile].rows > row_limit)
    fail("a transfer has more than {} rows", row_limit);
  if (transfer.adds && (atomically_added & set_of(transfer.tile.dtype)) == 0)
    fail("the chip has no atomic add for {}", info(transfer.tile.dtype).name);
}

void verify_uses(const TileProgram& program) {
  std::set<TileId> filled;
  std::set<BufferId> stored;
  std::set<BufferId> read_through_cache;
  for (const Step& step : program.steps) {
    for (const auto& [of, id, pipe, writes] : uses_of(step)) {
      if (writes) (of == Use::Of::tile ? filled : stored).insert(id);
      if (of == Use::Of::tile && !filled.contains(id)) fail("tile {} is read before it is written", id);
      if (of == Use::Of::buffer && pipe == Pipe::scalar) read_through_cache.insert(id);
    }
  }
  for (const BufferId id : read_through_cache) {
    if (stored.contains(id)) fail("the scalar unit's cache does not see the stores to buffer {}", id);
  }
}

}  // namespace

void verify(const TileProgram& program) {
  for (TileId id = 0; id < length(program.tiles); ++id) verify_tile(program.tiles[id], id);
  for (const Step& step : program.steps) {
    if (const auto* transfer = std::get_if<Transfer>(&step)) verify_transfer(*transfer, program);
    if (const auto* compute = std::get_if<Compute>(&step)) {
      verify_types(*compute);
      verify_shapes(*compute, program);
    }
  }
  verify_uses(program);
  if (const std::vector<Race> races = find_races(program); !races.empty()) {
    const auto& [step, earlier, later] = races.front();
    fail("at step {}, {} may {} {} {} while {} still {} it", step, name_of(later.pipe), later.writes ? "write" : "read",
         later.of == Use::Of::tile ? "tile" : "buffer", later.id, name_of(earlier.pipe),
         earlier.writes ? "writes" : "reads");
  }
}

}  // namespace axfuse::ascend
