#include <gtest/gtest.h>

#include "fuse/fuse.h"
#include "ir/support.h"
#include "test_graph.h"

namespace axfuse::testing {
namespace {

// Large enough that only aligned axes let two nests share a kernel.
constexpr int64_t a = 48;
constexpr int64_t b = 40;
constexpr int64_t c = 96;

void expect_kernels(TestGraph& g, size_t count) { EXPECT_EQ(g.expect_correct().explanation.kernels.size(), count); }

/// One group for each nest of the graph.
struct Groups {
  explicit Groups(const Graph& graph) : loops(build_loops(graph)) {
    for (int task = 0; task < length(loops.tasks); ++task) {
      groups.push_back(Group::of(task, std::get<Nest>(loops.tasks[task].action), loops));
    }
  }
  Group fused(const Group& first, const Group& second) {
    return fuse(std::get<FusionPlan>(can_fuse(first, second, loops.costs)), first, second, loops);
  }

  Loops loops;
  std::vector<Group> groups;
};

Shape shared_extents(const Group& group) {
  Shape extents = transformed(group.shared, [](const Axis& axis) { return axis.extent; });
  std::ranges::sort(extents, {}, &Size::constant);
  return extents;
}

TEST(UnitAxes, NeverBlockAFusionWhereverTheyAre) {
  const std::vector<std::pair<Shape, int>> spellings = {
      {{1, a, b, c}, 3}, {{a, 1, b, c}, 3}, {{a, b, 1, c}, 3}, {{a, b, c, 1}, 2}, {{1, 1, a, 1, b, c, 1}, 5}};
  for (const auto& [shape, reduced] : spellings) {
    TestGraph g;
    const Tensor x = g.input({a, b, c});
    g.output(x - x.reshape(shape).sum({reduced}).reshape({a, b, 1}));
    expect_kernels(g, 1);
  }
}

TEST(UnitAxes, SurviveSeveralReshapesInARow) {
  TestGraph g;
  const Tensor x = g.input({a, 1, b, c});
  const Tensor top = (x.reshape({a, b, c}).reshape({1, a, b, c, 1}) * 2).reshape({a * b, 1, c}).reduce(Op::max, {2});
  g.output(x.reshape({1, a, b, c}) - top.reshape({a, b}).reshape({a, 1, b}).reshape({1, a, b, 1}));
  expect_kernels(g, 1);
}

TEST(UnitAxes, PairWithLongerAxesAsBroadcasts) {
  TestGraph g;
  const Tensor totals = g.input({a * b, 1, c}).sum({2});
  g.output(totals * g.input({a * b, 5, 7}));
  expect_kernels(g, 1);
}

TEST(Alignment, TellsARowFromAColumn) {
  TestGraph g;
  const Tensor x = g.input({400, 400});
  const Tensor totals = x.sum({1});
  g.output(totals.reshape({1, 400}) + totals.reshape({400, 1}) + x);
  const Explanation explanation = g.expect_correct().explanation;
  EXPECT_EQ(explanation.kernels.size(), 2);
  ASSERT_EQ(explanation.refusals.size(), 1);
  EXPECT_NE(explanation.refusals[0].reason.find("share no axis"), std::string::npos);
}

TEST(Alignment, TellsEqualSizedAxesApart) {
  TestGraph g;
  const Tensor x = g.input({64, 64, 64});
  g.output(x.permute({1, 0, 2}) - x.sum({2}));
  g.output(x.sum({2}).permute({1, 0, 2}) * x);
  g.expect_correct();
}

TEST(Alignment, FindsTheCommonRefinementOfTwoReshapes) {
  TestGraph g;
  g.output(g.input({a * b, c}).sum({1}).reshape({a, b}).sum({1}).reshape({6, 8}) * 2);
  Groups nests(g.graph());
  ASSERT_EQ(nests.groups.size(), 3);
  const Group both = nests.fused(nests.groups[0], nests.groups[1]);
  EXPECT_EQ(shared_extents(both), Shape({b, a}));
  const Group all = nests.fused(both, nests.groups[2]);
  EXPECT_EQ(shared_extents(all), Shape({6, 8}));
  for (const Member& member : all.members) EXPECT_EQ(text(member.nest).find("digit"), std::string::npos);
  expect_kernels(g, 1);
}

TEST(Alignment, KeepsTheProducersAxisIdsAcrossAnAddedUnitAxis) {
  TestGraph g;
  g.output(g.input({a, b, c}).sum({2}).reshape({1, a, 1, b}) * 2);
  Groups nests(g.graph());
  const std::vector<AxisId> before = axis_ids(nests.groups[0].members[0].nest);
  const Group both = nests.fused(nests.groups[0], nests.groups[1]);
  EXPECT_EQ(axis_ids(both.members[0].nest), before);
  EXPECT_EQ(axis_ids(both.members[1].nest), std::vector({before[0], before[1]}));
}

TEST(Alignment, WorksOnSymbolicSizes) {
  TestGraph g;
  const Size rows = g.symbol(37, 500);
  const Size heads = g.symbol(5, 12);
  const Tensor x = g.input({rows, heads, g.symbol(70, 64)});
  g.output(x - x.reshape({rows * heads, 1, x.size(2)}).sum({2}).reshape({rows, heads, 1}));
  expect_kernels(g, 1);
}

TEST(Fusion, SumsColumnsInTheKernelThatNormalizesRows) {
  TestGraph g;
  const Tensor x = g.input({2000, 96});
  const Tensor centred = x - x.reduce(Op::max, {1});
  g.output(centred);
  g.output(centred.sum({0}));
  expect_kernels(g, 1);
}

TEST(Fusion, CodeDoesNotGrowWithTheNumberOfLikePieces) {
  const auto functions_for = [](int count) {
    TestGraph g;
    const Tensor x = g.input({16, 50 * count + count * count});
    std::vector<Tensor> pieces;
    for (int k = 0; k < count; ++k) {
      const Tensor piece = x.slice(1, 50 * k + k * k, 40 + k);
      pieces.push_back(piece - piece.reduce(Op::max, {1}));
    }
    g.output(concat(pieces, 1));
    return g.expect_correct().program.functions.size();
  };
  EXPECT_LE(functions_for(100), functions_for(4));
}

TEST(Fusion, LinksStayLinearWithManyPiecesAndManyReaders) {
  constexpr int count = 200;
  TestGraph g;
  const Tensor joined = concat(transformed(count_to(count), [&](int) { return g.input({8, 4}); }), 0);
  for (int k = 0; k < count; ++k) g.output(joined.slice(0, k, 8, count) * 2);
  size_t links = 0;
  for (const Task& task : build_loops(g.graph()).tasks) links += task.after.size();
  EXPECT_LE(links, 8 * count);
  g.expect_correct();
}

TEST(InPlace, NeedsNoTemporaryForAnElementwiseUpdate) {
  TestGraph g;
  const Tensor x = g.input({300, 400});
  g.store(x, x * 2 + g.input({400}));
  EXPECT_EQ(g.expect_correct().program.block_count, 0);
}

TEST(InPlace, GoesThroughATemporaryWhenElementsMove) {
  TestGraph g;
  const Tensor x = g.input({400, 400});
  g.store(x, x.permute({1, 0}) + x);
  EXPECT_EQ(g.expect_correct().program.block_count, 1);
}

}  // namespace
}  // namespace axfuse::testing
