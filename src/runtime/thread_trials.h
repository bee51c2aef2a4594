#pragma once

#include <array>
#include <cstdint>
#include <mutex>

namespace axfuse {

/// Finds out by timing whether a short program is faster on the calling thread alone. That depends on how far apart the
/// cores are and on whether their threads sleep, which changes while a process runs. Results are the same either way.
///
/// Threads may share it.
class ThreadTrials {
 public:
  struct Turn {
    bool alone = false;
    bool timed = false;
  };

  /// Whether a program of this cost is worth trying both ways.
  [[nodiscard]] static bool is_doubtful(int64_t cost);

  [[nodiscard]] Turn next_turn(int64_t cost);
  /// Reports a turn that was `timed`.
  void record(bool alone, int64_t cost, double seconds);

 private:
  std::mutex mutex_;
  int64_t cost_ = 0;  ///< for which the choice holds
  bool alone_ = false;
  /// Calls until the next trial, and then negative during it.
  int64_t countdown_ = 0;
  std::array<double, 2> fastest_{};  ///< seconds for each unit of cost, by `alone`
};

}  // namespace axfuse
