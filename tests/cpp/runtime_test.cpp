#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "ir/support.h"
#include "runtime/router.h"
#include "runtime/thread_trials.h"
#include "target/cpu/machine.h"
#include "target/object_cache.h"
#include "test_graph.h"
#include "test_host.h"

namespace axfuse::testing {
namespace {

constexpr int workers = 64;
constexpr int64_t rows = 100'000;
constexpr int64_t sources = 640'000;

/// Runs the workers one after another, and counts the positions that each writes.
class CountingHost : public TestHost {
 public:
  explicit CountingHost(const std::vector<int32_t>& positions) : TestHost(workers, false), positions_(positions) {}

  void run_workers(int count, WorkerFunction work) override {
    for (int worker = 0; worker < count; ++worker) {
      const auto before = std::ranges::count(positions_, -1);
      work(worker);
      most_written = std::max(most_written, before - std::ranges::count(positions_, -1));
    }
  }

  int64_t most_written = 0;

 private:
  const std::vector<int32_t>& positions_;
};

void expect_even_work(const std::function<int64_t(int64_t position, double uniform)>& index_at, double imbalance) {
  TestGraph random;
  std::vector<int64_t> indices(sources);
  for (int64_t k = 0; k < sources; ++k) indices[k] = index_at(k, static_cast<double>(random.draw(0, 999'999)) / 1e6);
  std::vector<int32_t> positions(sources, -1);
  CountingHost host(positions);
  const IndexVector vector{indices.data(), DType::int64, 1, sources, false, positions.data()};
  const RoutedTiles tiles = route({&vector, 1}, {rows, rows, workers}, workers, host);

  EXPECT_EQ(host.most_written, sources / workers);
  const std::vector<int64_t>& starts = tiles.starts[0];
  EXPECT_EQ(starts.back(), sources);
  for (size_t tile = 0; tile + 1 < starts.size(); ++tile) {
    const std::span<const int32_t> own(positions.begin() + starts[tile], positions.begin() + starts[tile + 1]);
    EXPECT_LE(own.size(), imbalance * sources / workers);
    EXPECT_EQ(std::ranges::adjacent_find(own, std::greater_equal()), own.end());
    for (const int32_t position : own) {
      ASSERT_GE(indices[position], tiles.borders[tile]);
      ASSERT_LT(indices[position], tiles.borders[tile + 1]);
    }
  }
}

TEST(Router, GivesEachOf64WorkersItsShareOfRandomIndices) {
  expect_even_work([](int64_t, double uniform) { return static_cast<int64_t>(uniform * rows); }, 1.1);
}

TEST(Router, GivesEachOf64WorkersItsShareOfSortedIndices) {
  expect_even_work([](int64_t position, double) { return position * rows / sources; }, 1.1);
}

TEST(Router, FollowsASkewedDistribution) {
  expect_even_work([](int64_t, double uniform) { return static_cast<int64_t>(uniform * uniform * rows); }, 1.5);
}

TEST(Router, KeepsTilesWithinTheirCapacityAndForcesBadIndices) {
  const std::vector<int32_t> indices = {9, -1, 2, 77, -99, 2};
  std::vector<int32_t> positions(indices.size());
  TestHost host(2, false);
  const IndexVector vector{indices.data(), DType::int32, 1, 6, true, positions.data()};
  const RoutedTiles tiles = route({&vector, 1}, {10, 4, 1}, 2, host);
  EXPECT_EQ(tiles.borders, std::vector<int64_t>({0, 4, 8, 10}));
  EXPECT_EQ(tiles.starts[0], std::vector<int64_t>({0, 2, 2, 6}));
  EXPECT_EQ(positions, std::vector<int32_t>({2, 5, 0, 1, 3, 4}));
}

/// How many of 10,000 calls run alone, if they then take `alone` seconds and otherwise one.
int calls_alone(ThreadTrials& trials, double alone, int64_t cost = 1 << 20) {
  int count = 0;
  for (int call = 0; call < 10'000; ++call) {
    const ThreadTrials::Turn turn = trials.next_turn(cost);
    if (turn.timed) trials.record(turn.alone, cost, turn.alone ? alone : 1);
    count += turn.alone ? 1 : 0;
  }
  return count;
}

TEST(ThreadTrials, FollowWhicheverWayIsFasterAndSeldomTryTheOther) {
  ThreadTrials trials;
  EXPECT_LT(calls_alone(trials, 2), 100);
  EXPECT_GT(calls_alone(trials, 0.5), 9000);
  EXPECT_LT(calls_alone(trials, 2), 1000);
}

TEST(ThreadTrials, StartAnewWithAllThreadsWhenTheWorkGrows) {
  ThreadTrials trials;
  ASSERT_GT(calls_alone(trials, 0.5), 9000);
  EXPECT_FALSE(trials.next_turn(1 << 23).alone);
}

TEST(ThreadTrials, GoOnAfterCallsThatFail) {
  ThreadTrials trials;
  for (int call = 0; call < 100; ++call) std::ignore = trials.next_turn(1 << 20);
  EXPECT_GT(calls_alone(trials, 0.5), 5000);
}

TEST(Machine, UsesNoInstructionThatStallsAmongAvx) {
  const std::string features = cpu::Machine::host().features;
  if (features.find("sse4a") == std::string::npos) GTEST_SKIP() << "this is no x86 processor";
  EXPECT_EQ(features[features.rfind("sse4a") - 1], '-');
}

class Cache : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder); }
  [[nodiscard]] std::filesystem::path entry(const std::string& key) const { return folder / ("llvmcache-" + key); }

  std::filesystem::path folder = std::filesystem::temp_directory_path() / fmt::format("axfuse-test-{}", getpid());
  std::string first = ObjectCache::key_of("first");
  std::string second = ObjectCache::key_of("second");
};

TEST_F(Cache, ReturnsOnlyWhatWasWrittenUnderThatKey) {
  const ObjectCache cache(folder);
  cache.write(first, "object");
  EXPECT_EQ(cache.read(first), "object");
  std::filesystem::copy(entry(first), entry(second));
  EXPECT_EQ(cache.read(second), std::nullopt);
  for (const size_t size : {37, 5, 0}) {
    std::filesystem::resize_file(entry(first), size);
    EXPECT_EQ(cache.read(first), std::nullopt);
  }
}

TEST_F(Cache, IgnoresAFolderThatOthersCanWriteTo) {
  ObjectCache(folder).write(first, "object");
  std::filesystem::permissions(folder, std::filesystem::perms::others_write, std::filesystem::perm_options::add);
  EXPECT_EQ(ObjectCache(folder).read(first), std::nullopt);
}

TEST_F(Cache, WorksWithoutAFolderItCanMake) {
  std::ofstream(folder) << "a file is in the way";
  const ObjectCache cache(folder / "below");
  cache.write(first, "object");
  EXPECT_EQ(cache.read(first), std::nullopt);
}

TEST_F(Cache, StaysWithinItsLimit) {
  const ObjectCache cache(folder, 1500);
  for (const std::string& key : {first, second}) cache.write(key, std::string(1000, 'x'));
  cache.prune();
  EXPECT_NE(cache.read(first).has_value(), cache.read(second).has_value());
}

}  // namespace
}  // namespace axfuse::testing
