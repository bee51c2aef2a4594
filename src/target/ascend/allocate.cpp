#include "target/ascend/allocate.h"

#include "ir/support.h"

namespace axfuse::ascend {
namespace {

struct Lifetime {
  int first = -1;
  int last = -1;
  int depth = 0;  ///< of the loop that first writes the tile
};

std::vector<Lifetime> lifetimes_of(TileProgram& program) {
  std::vector<Lifetime> lives(program.tiles.size());
  std::vector<std::pair<int, int>> loops;  // the first and last step of each open one
  for (int k = 0; k < length(program.steps); ++k) {
    const Step& step = program.steps[k];
    if (std::holds_alternative<Loop>(step)) loops.emplace_back(k, end_of_loop(program.steps, k));
    if (std::holds_alternative<EndLoop>(step)) loops.pop_back();
    for (const Use& use : uses_of(step)) {
      if (use.of != Use::Of::tile) continue;
      Lifetime& life = lives[use.id];
      if (life.first < 0) life = {k, k, length(loops)};
      // Every iteration of an inner loop needs it.
      life.last = std::max(life.last, life.depth < length(loops) ? loops[life.depth].second : k);
      if (use.pipe != Pipe::load && use.pipe != Pipe::store) continue;
      // The transfer may run beside any step of the iteration.
      std::tie(life.first, life.last) = loops.at(life.depth - 1);
      program.tiles[use.id].doubled_in = std::get<Loop>(program.steps[life.first]).number;
    }
  }
  return lives;
}

}  // namespace

int allocate(TileProgram& program) {
  const std::vector<Lifetime> lives = lifetimes_of(program);
  std::vector<TileId> order = count_to(length(program.tiles));
  std::ranges::stable_sort(order, {}, [&](TileId id) { return lives[id].first; });
  std::vector<TileId> live;  // by address
  int needed = 0;
  for (const TileId id : order) {
    std::erase_if(live, [&](TileId other) { return lives[other].last < lives[id].first; });
    Tile& tile = program.tiles[id];
    auto next = live.begin();
    for (; next != live.end() && program.tiles[*next].address < tile.end(); ++next)
      tile.address = program.tiles[*next].end();
    live.insert(next, id);
    needed = std::max(needed, tile.end());
  }
  return needed;
}

}  // namespace axfuse::ascend
