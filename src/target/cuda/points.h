#pragma once

#include "target/cuda/code.h"
#include "target/cuda/mapping.h"

namespace axfuse::cuda {

/// One iteration of a nest, as a thread sees it. A thread with nothing to do repeats a real iteration and is not
/// `active`, so that loads need no branches and every thread reaches every barrier.
struct Point {
  struct Coordinate {
    std::string first;  ///< of the thread's lanes
    int lane = 0;
    int lanes = 1;

    [[nodiscard]] std::string text() const { return lane == 0 ? first : fmt::format("({} + {})", first, lane); }
  };

  std::map<int, Coordinate> at;  ///< by the axis's position
  std::string active;            ///< a condition, or empty for always
};

using Points = std::vector<Point>;

/// Both conditions, either of which may be empty.
[[nodiscard]] std::string both(const std::string& a, const std::string& b);

/// How a thread moves through a space. It takes counts `rank`, `rank + space.threads` and so on.
struct Walk {
  const Space& space;
  std::string rank;
  /// With `chunks`, it takes only every `chunks`-th batch, starting at `chunk`.
  std::string chunk;
  Size chunks = 1;
  /// Replaces the space's count.
  std::string limit;
};

/// The points of one batch, which starts at count `start`: for each of `around`, for each step, each lane.
[[nodiscard]] Points batch_at(Code& code, const Walk& walk, const std::string& start, const Points& around);

/// Calls `body` once, in a loop if one batch does not cover the space.
void for_each_batch(Code& code, const Walk& walk, const Points& around, const std::function<void(const Points&)>& body);

}  // namespace axfuse::cuda
