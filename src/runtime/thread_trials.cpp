#include "runtime/thread_trials.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/workers.h"

namespace axfuse {
namespace {

/// About half a millisecond on one thread, so that a trial delays no call by much.
constexpr int64_t longest_cost = 160 * cost_per_worker;
/// Calls each way. The first ones move the data between the cores' caches.
constexpr int64_t trial_calls = 4;
constexpr int64_t shortest_wait = 32;
/// The share of all time that trials of the slower way may add, and a limit for the sake of one that was interrupted.
constexpr double trial_share = 0.005;
constexpr double longest_wait = 4096;

}  // namespace

bool ThreadTrials::is_doubtful(int64_t cost) { return cost >= 2 * cost_per_worker && cost <= longest_cost; }

ThreadTrials::Turn ThreadTrials::next_turn(int64_t cost) {
  const std::scoped_lock lock(mutex_);
  if (cost > 2 * cost_ || 2 * cost < cost_) {
    cost_ = cost;
    alone_ = false;
    countdown_ = shortest_wait;
  }
  if (countdown_ == -2 * trial_calls) {
    const auto [faster, slower] = std::minmax(fastest_[0], fastest_[1]);
    alone_ = fastest_[1] < fastest_[0];
    // A call that failed leaves no time, and the quotient may then be NaN.
    countdown_ =
        shortest_wait + std::llround(std::fmin((slower / faster - 1) * trial_calls / trial_share, longest_wait));
  }
  if (countdown_ == 0) fastest_.fill(std::numeric_limits<double>::infinity());
  --countdown_;
  return {alone_ != (countdown_ < -trial_calls), countdown_ < 0};
}

void ThreadTrials::record(bool alone, int64_t cost, double seconds) {
  const std::scoped_lock lock(mutex_);
  double& fastest = fastest_[alone ? 1 : 0];
  fastest = std::min(fastest, seconds / static_cast<double>(cost));
}

}  // namespace axfuse
