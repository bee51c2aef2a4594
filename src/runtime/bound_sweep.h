#pragma once

#include <memory_resource>

#include "ir/launch.h"
#include "runtime/router.h"
#include "runtime/workspace.h"

namespace axfuse {

/// A sweep with its sizes evaluated. A task is one tile of the kept axes with one copy's share of the reduced ones.
class BoundSweep {
 public:
  /// It lives no longer than `sweep` and `memory`. A sweep with routes sorts its sources here.
  BoundSweep(const Sweep& sweep, std::span<const NestFunction> functions, const Workspace& workspace, Host& host,
             std::pmr::monotonic_buffer_resource& memory);

  [[nodiscard]] int64_t tasks() const { return kept_tiles_ * copies_; }
  [[nodiscard]] int64_t cost() const { return cost_; }
  /// How many numbers a worker needs to run this sweep.
  [[nodiscard]] size_t frame_size() const { return steps_.size() + bases_.size() + axes_.size(); }

  void run(int64_t first_task, int64_t end_task, int64_t* frame, void* scratch, Report& report) const;

 private:
  struct BoundAxis {
    int64_t extent, tile, count;
    bool reduced;
  };
  struct BoundSteps {
    std::span<const int> arguments;
    const int64_t* steps;
  };

  /// A frame holds the tile variables, the arguments, and the tile's position along each axis.
  [[nodiscard]] int64_t* positions(int64_t* frame) const { return frame + steps_.size() + bases_.size(); }

  /// Changes a tile variable, and the arguments with it.
  void set(int64_t* frame, int variable, int64_t value) const;
  void route_sources(const Sweep& sweep, const Workspace& workspace, Host& host);
  /// Moves to a tile along axis `k`.
  void enter(int k, int64_t tile, int64_t* frame) const;
  /// Moves to a tile of the reduced axes, or of the kept ones, by its number.
  void move_to(int64_t number, bool reduced, int64_t* frame) const;
  /// Moves to the next such tile, without a division. The first follows the last.
  void advance(bool reduced, int64_t* frame) const;

  std::pmr::vector<BoundAxis> axes_;
  std::pmr::vector<std::pair<NestFunction, int>> calls_;
  std::span<int64_t> bases_;
  std::pmr::vector<BoundSteps> steps_;  ///< by tile variable
  RoutedTiles routed_;
  int64_t kept_tiles_ = 1;
  int64_t reduced_tiles_ = 1;
  int64_t copies_ = 1;
  int64_t cost_ = 1;
};

}  // namespace axfuse
