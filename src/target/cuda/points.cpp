#include "target/cuda/points.h"

#include "ir/support.h"

namespace axfuse::cuda {
namespace {

/// Takes the lowest digit off `rest`.
std::string take_digit(Code& code, std::string& rest, const Size& radix) {
  if (radix == 1) return "0";
  std::string digit = code.value("modulo({}, {})", rest, code.index(radix));
  rest = code.value("quotient({}, {})", rest, code.index(radix));
  return digit;
}

/// Keeps `position` below `end`, and notes in `active` where it was not.
std::string clamped(Code& code, const std::string& position, const std::string& end, std::string& active) {
  active = both(active, code.value("{} < {}", position, end));
  return code.value("at_most({}, {} - 1)", position, end);
}

/// The first position of the lanes along each loop, for a count that is in range.
std::vector<std::string> positions_at(Code& code, const std::vector<Loop>& loops, std::string rest,
                                      std::string& active) {
  std::vector<std::string> positions(loops.size());
  for (int k = length(loops) - 1; k >= 0; --k) positions[k] = take_digit(code, rest, loops[k].threads);
  for (int k = length(loops) - 1; k >= 0; --k) {
    const Loop& loop = loops[k];
    std::string position = k == 0 ? rest : take_digit(code, rest, loop.tiles());
    if (loop.threads > 1) position = code.value("{} * {} + {}", position, loop.threads, positions[k]);
    if (loop.threads > 1 && !exact_div(loop.extent, loop.lanes * loop.threads)) {
      position = clamped(code, position, code.index(floor_div(loop.extent, loop.lanes)), active);
    }
    positions[k] = loop.lanes > 1 ? code.value("{} * {}", position, loop.lanes) : position;
    code.require_multiple({-1, loop.extent}, loop.lanes);
  }
  return positions;
}

bool is_one_batch(const Walk& walk) {
  return walk.limit.empty() && walk.chunks == 1 && walk.space.count().is_static() &&
         walk.space.count().constant() <= walk.space.threads * walk.space.steps;
}

}  // namespace

std::string both(const std::string& a, const std::string& b) { return a.empty() || b.empty() ? a + b : a + " && " + b; }

Points batch_at(Code& code, const Walk& walk, const std::string& start, const Points& around) {
  const Space& space = walk.space;
  const Size count = space.count();
  code.require_room(count);
  std::vector<std::pair<std::vector<std::string>, std::string>> steps;
  for (int step = 0; step < space.steps; ++step) {
    const bool inside = is_one_batch(walk) && start == "0"
                            ? (step + 1) * walk.space.threads <= count.constant()
                            : walk.limit.empty() && exact_div(count, walk.space.threads * space.steps);
    std::string active;
    std::string flat = code.value("Index({} + {} + {})", start, walk.rank, step * walk.space.threads);
    if (!inside) flat = clamped(code, flat, walk.limit.empty() ? code.index(count) : walk.limit, active);
    std::vector<std::string> positions = positions_at(code, space.loops, flat, active);
    steps.emplace_back(std::move(positions), active);
  }
  Points points;
  for (const Point& outside : around) {
    for (const auto& [positions, active] : steps) {
      for (int lane = 0; lane < space.lanes(); ++lane) {
        Point& point = points.emplace_back(Point{outside.at, both(outside.active, active)});
        for (int k = length(positions) - 1, rest = lane; k >= 0; rest /= space.loops[k--].lanes) {
          point.at[space.loops[k].axis] = {positions[k], rest % space.loops[k].lanes, space.loops[k].lanes};
        }
      }
    }
  }
  return points;
}

void for_each_batch(Code& code, const Walk& walk, const Points& around,
                    const std::function<void(const Points&)>& body) {
  if (is_one_batch(walk)) return body(batch_at(code, walk, "0", around));
  const int batch = walk.space.threads * walk.space.steps;
  const std::string start = code.new_name();
  const std::string end = walk.limit.empty() ? code.index(walk.space.count()) : walk.limit;
  // A batch is already unrolled.
  code.line("#pragma unroll 1");
  code.block(fmt::format("for (Index {0} = {1} * {2}; {0} < {3}; {0} += {4})", start,
                         walk.chunk.empty() ? "0" : walk.chunk, batch, end, code.index(walk.chunks * batch)),
             [&] { body(batch_at(code, walk, start, around)); });
}

}  // namespace axfuse::cuda
