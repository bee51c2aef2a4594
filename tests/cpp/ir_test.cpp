#include <gtest/gtest.h>

#include <cmath>

#include "ir/print.h"
#include "ir/support.h"
#include "simplify/simplify.h"
#include "test_graph.h"

namespace axfuse::testing {
namespace {

TEST(Size, EqualPolynomialsCompareEqual) {
  const Size a = Size::symbol(0, 8);
  const Size b = Size::symbol(1, 8);
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a * b - b * a, 0);
  EXPECT_NE(a, b);
}

TEST(Size, DividesOnlyWhatDivides) {
  const Size a = Size::symbol(0, 8);
  const Size b = Size::symbol(1, 8);
  EXPECT_EQ(exact_div(6 * a * b + 6 * b, 2 * a + 2), 3 * b);
  EXPECT_EQ(exact_div(a * b, 2), std::nullopt);
  EXPECT_EQ(exact_div(a, 0), std::nullopt);
  EXPECT_EQ(floor_div(4 * a + 3, 2), 2 * a + 1);
}

TEST(Size, ProvesOnlyWhatTheBoundsPromise) {
  const Size positive = Size::symbol(0, 8, 2);
  const Size any = Size::symbol(1, 8, std::nullopt);
  EXPECT_EQ(max(positive, 1), positive);
  EXPECT_FALSE(provably_le(3, positive));
  EXPECT_FALSE(provably_le(0, any));
}

TEST(Size, RandomExpressionsKeepTheirValue) {
  TestGraph random;
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<int64_t> symbols = {random.draw(2, 40), random.draw(0, 40), random.draw(-20, 20)};
    std::vector<std::pair<Size, int64_t>> pool = {{Size::symbol(0, 9, 2), symbols[0]},
                                                  {Size::symbol(1, 9, 0), symbols[1]},
                                                  {Size::symbol(2, 9, std::nullopt), symbols[2]},
                                                  {3, 3},
                                                  {-2, -2}};
    for (int step = 0; step < 3; ++step) {
      const auto [a, x] = pool[random.draw(0, length(pool) - 1)];
      const auto [b, y] = pool[random.draw(0, length(pool) - 1)];
      pool.insert(
          pool.end(),
          {{a + b, x + y}, {a - b, x - y}, {a * b, x * y}, {min(a, b), std::min(x, y)}, {max(a, b), std::max(x, y)}});
      if (y != 0)
        pool.emplace_back(floor_div(a, b), std::llround(std::floor(static_cast<double>(x) / static_cast<double>(y))));
    }
    for (const auto& [size, value] : pool) {
      ASSERT_EQ(size.evaluate(symbols), value) << size.text();
      ASSERT_LE(size.lower_bound().value_or(value), value) << size.text();
    }
  }
}

TEST(Literal, ConvertsAsACastDoes) {
  EXPECT_EQ(convert(1.00390625, DType::bfloat16), Literal(1.0));
  EXPECT_EQ(convert(1.01171875, DType::bfloat16), Literal(1.015625));
  EXPECT_EQ(convert(65519.0, DType::float16), Literal(65504.0));
  EXPECT_TRUE(std::isinf(as_double(convert(65520.0, DType::float16))));
  EXPECT_EQ(convert(4e-8, DType::float16), Literal(0x1p-24));
  EXPECT_EQ(convert(int64_t{200}, DType::int8), Literal(int64_t{-56}));
  EXPECT_EQ(convert(-0.5, DType::boolean), Literal(int64_t{1}));
}

TEST(Graph, RejectsANodeThatBreaksItsRules) {
  TestGraph g;
  const Tensor x = g.input({4, 3});
  EXPECT_THROW(x + g.input({4, 3}, DType::int32), InternalError);
  EXPECT_THROW(x + g.input({4, 2}), InternalError);
  EXPECT_THROW(std::ignore = x.reshape({5, 2}), InternalError);
  EXPECT_THROW(exp(x.to(DType::bfloat16)), InternalError);
}

TEST(Simplify, MergesEqualNodesAndDropsDeadOnes) {
  TestGraph g;
  const Tensor x = g.input({8});
  std::ignore = sqrt(x);
  const Tensor first = exp(x);
  g.output(first * exp(x));
  EXPECT_EQ(text(simplify(g.graph())),
            "%0 = input(): float32[8]\n%1 = exp(%0): float32[8]\n%2 = mul(%1, %1): float32[8]\n"
            "%3 = materialize[1](%2): float32[8]\nreturn %3\n");
}

TEST(Simplify, KeepsTheTwoZerosApart) {
  TestGraph g;
  const Tensor x = g.input({8});
  g.output(1 / (x * 0.0));
  g.output(1 / (x * -0.0));
  g.expect_correct();
}

TEST(Simplify, ReadsASliceOfAConcatenationFromItsPiece) {
  TestGraph g;
  const Tensor joined = concat({g.input({5, 3}), g.input({6, 3})}, 0);
  g.output(joined.slice(0, 6, 4) + 1);
  EXPECT_EQ(g.expect_correct().explanation.graph.find("concat"), std::string::npos);
}

}  // namespace
}  // namespace axfuse::testing
