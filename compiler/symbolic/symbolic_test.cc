#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "compiler/symbolic/expr.h"
#include "compiler/symbolic/facts.h"
#include "compiler/symbolic/integers.h"

namespace tdslc::sym {
namespace {

class SymbolicTest : public testing::Test {
 protected:
  static Facts below(std::initializer_list<std::pair<Expr, Expr>> ranges) {
    Facts facts;
    for (const auto& [index, end] : ranges) facts.assume_range(index, 0, end);
    return facts;
  }

  const Expr N = Expr::new_size("N"), M = Expr::new_size("M"), S = Expr::new_size("S");
  const Expr D = Expr::new_size("D"), R = Expr::new_size("R");
  const Expr i = Expr::new_index("i"), j = Expr::new_index("j"), k = Expr::new_index("k");
};

TEST_F(SymbolicTest, EqualPolynomialsAreOneNode) {
  EXPECT_EQ((i + 1) * (i - 1), i * i - 1);
  EXPECT_EQ(floordiv(N - 1, 2) + 1, ceildiv(N, 2));
  EXPECT_EQ(floordiv(floordiv(i, 3), 4), floordiv(i, 12));
  EXPECT_EQ(mod(j * N + i, N), mod(i, N));
  EXPECT_EQ(12 * floordiv(i, 12) + 3 * mod(floordiv(i, 3), 4) + mod(i, 3), i);
  for (const int64_t c : {-6, -1, 1, 4, 6}) {
    for (const Expr a : {i, 2 * i + 7, 6 * j - i - 9, floordiv(i, 5) + 2, mod(i, 12)}) {
      EXPECT_EQ(c * floordiv(a, c) + mod(a, c), a) << to_string(a) << " by " << c;
    }
  }
  EXPECT_NE(N * floordiv(i, N) + mod(i, N), i);  // N may be 0
}

TEST_F(SymbolicTest, PrintsAsSource) {
  EXPECT_EQ(to_string(N - R + 1), "N - R + 1");
  EXPECT_EQ(to_string(3 - i), "3 - i");
  EXPECT_EQ(to_string(i * D + j), "i * D + j");
  EXPECT_EQ(to_string(-floordiv(i, 2)), "-(i // 2)");
  EXPECT_EQ(to_string(floordiv(i, floordiv(N, M)) * D), "i // (N // M) * D");
  EXPECT_EQ(to_string(2 * mod(i + 1, N) + max(i, 0)), "2 * ((i + 1) % N) + max(i, 0)");
}

TEST_F(SymbolicTest, ProvesProducts) {
  const Facts facts = below({{i, N}, {j, M}, {k, D}});
  EXPECT_TRUE(facts.proves_in_range(i * M + j, N * M));
  EXPECT_TRUE(facts.proves_in_range((i * M + j) * D + k, N * M * D));
  EXPECT_TRUE(facts.proves_in_range(i * j, (N - 1) * (M - 1) + 1));
  EXPECT_TRUE(facts.proves_in_range(i * i, N * N));
  EXPECT_FALSE(facts.proves_in_range(i * M + j + 1, N * M));
}

TEST_F(SymbolicTest, ProvesDivisions) {
  EXPECT_TRUE(below({{i, N}}).proves_in_range(mod(i + 1, N), N));
  EXPECT_TRUE(below({{i, N}}).proves_in_range(mod(i * 2780000001 - 2780000000, N), N));
  EXPECT_TRUE(below({{i, M + N}}).proves_in_range(mod(i + 3, M + N), M + N));
  EXPECT_TRUE(below({{i, M * S}}).proves_in_range(floordiv(i, S), M));
  EXPECT_TRUE(below({{i, M * S}}).proves_in_range(mod(i, S), S));
  EXPECT_TRUE(below({{i, M * (S + 1)}}).proves_in_range(floordiv(i, S + 1), M));
  EXPECT_TRUE(below({{i, N * M * S}}).proves_in_range(floordiv(floordiv(i, S), M), N));
  EXPECT_TRUE(below({{i, N * M * S}}).proves_in_range(mod(floordiv(i, S), M), M));
  EXPECT_TRUE(below({{i, 3 * N}, {j, D}}).proves_in_range(floordiv(i, N) * D + j, 3 * D));
  EXPECT_TRUE(below({{i, M * N}, {j, D}}).proves_in_range(floordiv(i, N) * D + j, M * D));
  EXPECT_TRUE(below({{i, 32 * M}, {j, D}}).proves_in_range(floordiv(i, 32) * D + j, M * D));
  EXPECT_TRUE(below({{i, N}}).proves_in_range(floordiv(i, S), N));
  EXPECT_FALSE(below({{i, N}}).proves_in_range(floordiv(i * S + 5, S), N));
}

TEST_F(SymbolicTest, UsesDivisibility) {
  Facts facts = below({{i, N}, {j, D}});
  facts.assume_zero(mod(N, M));
  EXPECT_FALSE(facts.proves_in_range(floordiv(i, floordiv(N, M)), M));  // N % 0 is 0
  facts.assume_nonnegative(M - 1);
  EXPECT_TRUE(facts.proves_in_range(floordiv(i, floordiv(N, M)), M));
  EXPECT_TRUE(facts.proves_in_range(floordiv(i, floordiv(N, M)) * D + j, M * D));
  EXPECT_TRUE(facts.proves_equal(M * floordiv(N, M), N));

  facts.assume_zero(mod(S, 8));
  EXPECT_TRUE(facts.proves_zero(mod(S, 4)));
  EXPECT_TRUE(facts.proves_zero(mod(S * R, 8)));
  EXPECT_FALSE(facts.proves_zero(mod(S, 16)));
}

TEST_F(SymbolicTest, ProvesStridedWindows) {
  Facts facts = below({{i, floordiv(N - 1 - D * (R - 1), S) + 1}, {j, R}});
  EXPECT_FALSE(facts.proves_in_range(S * i + D * j, N));
  facts.assume_nonnegative(S - 1);
  EXPECT_TRUE(facts.proves_in_range(S * i + D * j, N));
}

TEST_F(SymbolicTest, ProvesExtremes) {
  Facts facts = below({{i, N}});
  EXPECT_TRUE(facts.proves_in_range(min(max(i - 1, 0), N - 1), N));
  EXPECT_TRUE(facts.proves_in_range(max(min(k, N - 1), 0), N));
  facts.assume_range(j, max(i - 1, 0), min(i + 2, N));
  EXPECT_TRUE(facts.proves_in_range(j, N));
  EXPECT_FALSE(facts.is_contradictory());
  facts.assume_nonnegative(j - i - 2);
  EXPECT_TRUE(facts.is_contradictory());
}

TEST_F(SymbolicTest, Simplifies) {
  const Facts facts = below({{i, N}, {j, D}, {k, 4}});
  EXPECT_EQ(facts.simplify(floordiv(i * D + j, D)), i);
  EXPECT_EQ(facts.simplify(mod(i * D + j, D)), j);
  EXPECT_EQ(facts.simplify(floordiv(4 * i + k, 8)), floordiv(i, 2));
  EXPECT_EQ(facts.simplify(floordiv(i, D) * D + mod(i, D)), i);
  EXPECT_EQ(facts.simplify(min(i, N) + max(j - D, 0)), i);
}

TEST_F(SymbolicTest, FindsCounterexamples) {
  const std::map<Expr, int64_t> smallest = {{N, 1}, {i, 0}};
  EXPECT_EQ(below({{i, N}}).counterexample(N - 1 - (i + 1)), smallest);
  EXPECT_EQ(below({{i, 1000}}).counterexample(998 - i).value().at(i), 999);
  EXPECT_EQ(below({{i, N}}).counterexample(499 - i).value().at(N), 501);
  EXPECT_FALSE(below({{i, N}}).counterexample(N - 1 - i));
}

TEST_F(SymbolicTest, BoundsMonotonicExpressionsExactly) {
  const std::vector<IndexRange> ranges = {{i, 0, N}, {j, 0, R}};
  const Bounds bounds = bounds_of(S * i - floordiv(j, D), ranges, {}).value();
  EXPECT_EQ(bounds.lowest, -floordiv(R - 1, D));
  EXPECT_EQ(bounds.highest, S * (N - 1));
  EXPECT_TRUE(bounds.exact);
  EXPECT_FALSE(bounds_of(mod(i, 3), ranges, {}).value().exact);
}

TEST_F(SymbolicTest, OverflowProvesNothing) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  EXPECT_THROW(i * kMax * 2, Overflow);
  EXPECT_FALSE(Facts().proves_less(kMax, -5));
  EXPECT_FALSE(below({{i, N}, {j, i * kMax}}).proves_less(j * kMax, i));
}

// A random expression beside its meaning, which is computed without the normal form.
struct Sample {
  Expr expr;
  std::vector<int64_t> values;  // at each point
};

class BruteForceTest : public SymbolicTest {
 protected:
  BruteForceTest() {
    for (int64_t n = 0; n < 5 * 4 * 9 * 7; ++n) {
      points_.push_back({{N, n % 5}, {M, n / 5 % 4}, {i, n / 20 % 9 - 4}, {j, n / 180 - 3}});
    }
  }

  int64_t at(size_t point, Expr expr) const {
    return evaluate(expr, [&](Expr variable) { return points_[point].at(variable); });
  }

  Sample draw(int depth) {
    if (depth == 0 || random_() % 5 == 0) {
      const std::vector<Expr> leaves = {N, M, i, j, static_cast<int64_t>(random_() % 9) - 3, 2};
      Sample leaf{leaves[random_() % leaves.size()], {}};
      for (size_t p = 0; p < points_.size(); ++p) leaf.values.push_back(at(p, leaf.expr));
      return leaf;
    }
    Sample a = draw(depth - 1);
    const Sample b = draw(depth - 1);
    const size_t op = random_() % 7;
    const Expr x = a.expr;
    const Expr y = b.expr;
    a.expr = std::array{x + y, x - y, x * y, floordiv(x, y), mod(x, y), min(x, y), max(x, y)}[op];
    for (size_t p = 0; p < points_.size(); ++p) {
      const int64_t u = a.values[p];
      const int64_t v = b.values[p];
      a.values[p] =
          std::array{u + v,          u - v,         u * v, floor_quotient(u, v), floor_remainder(u, v),
                     std::min(u, v), std::max(u, v)}[op];
    }
    return a;
  }

  std::vector<std::map<Expr, int64_t>> points_;
  std::mt19937 random_{1};
};

TEST_F(BruteForceTest, NormalFormKeepsValues) {
  for (int trial = 0; trial < 500; ++trial) {
    const Sample sample = draw(4);
    for (size_t p = 0; p < points_.size(); ++p)
      ASSERT_EQ(at(p, sample.expr), sample.values[p]) << to_string(sample.expr);
  }
}

TEST_F(BruteForceTest, ProofsBoundsAndSimplificationsHold) {
  int proofs = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const Sample goal = draw(3);
    const Sample fact = draw(2);
    const bool is_equality = trial % 4 == 0;
    const std::vector<IndexRange> ranges = {{i, -(trial % 3), N}, {j, trial % 2 == 0 ? Expr(0) : i - 2, M}};
    Facts facts;
    is_equality ? facts.assume_zero(fact.expr) : facts.assume_nonnegative(fact.expr);
    const std::optional<Bounds> bounds = bounds_of(goal.expr, ranges, facts);
    for (const IndexRange& range : ranges) facts.assume_range(range.index, range.begin, range.end);
    const bool proved = facts.proves_nonnegative(goal.expr);
    const Expr simpler = facts.simplify(goal.expr);
    proofs += proved ? 1 : 0;

    SCOPED_TRACE(to_string(goal.expr) + " given " + to_string(fact.expr) + " in trial " +
                 std::to_string(trial));
    for (size_t p = 0; p < points_.size(); ++p) {
      const auto is_inside = [&](const IndexRange& range) {
        return at(p, range.begin) <= at(p, range.index) && at(p, range.index) < at(p, range.end);
      };
      if ((is_equality ? fact.values[p] != 0 : fact.values[p] < 0) || !std::ranges::all_of(ranges, is_inside))
        continue;
      ASSERT_TRUE(!proved || goal.values[p] >= 0);
      ASSERT_EQ(at(p, simpler), goal.values[p]);
      ASSERT_TRUE(!bounds ||
                  (at(p, bounds->lowest) <= goal.values[p] && goal.values[p] <= at(p, bounds->highest)));
    }
  }
  EXPECT_GT(proofs, 600);
}

}  // namespace
}  // namespace tdslc::sym
