#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/symbolic/expr.h"
#include "compiler/symbolic/facts.h"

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

// What is assumed, and the points at which it holds.
struct Setting {
  Facts assumed, facts;  // the second has the ranges too
  std::vector<IndexRange> ranges;
  std::vector<size_t> inside;
  std::vector<Expr> not_negative;  // says the same as `facts`
  std::string text;
};

// Each repetition, by --gtest_repeat, draws other expressions.
class BruteForceTest : public SymbolicTest {
 protected:
  BruteForceTest() {
    static unsigned seed = 0;
    random_.seed(++seed);
    for (int64_t n = 0; n < 5 * 4 * 9 * 7; ++n) {
      points_.push_back({{N, n % 5}, {M, n / 5 % 4}, {i, n / 20 % 9 - 4}, {j, n / 180 - 3}});
    }
    for (const Expr variable : {N, M, i, j}) {
      variables_.push_back({variable, {}});
      for (const auto& point : points_) variables_.back().values.push_back(point.at(variable));
    }
  }

  static int64_t at(const std::map<Expr, int64_t>& point, Expr expr) {
    return evaluate(expr, [&](Expr variable) { return point.contains(variable) ? point.at(variable) : 0; });
  }
  int64_t at(size_t point, Expr expr) const { return at(points_[point], expr); }

  int64_t pick(int64_t end) { return static_cast<int64_t>(random_() % end); }

  static int64_t meaning(int64_t op, int64_t u, int64_t v) {
    const int64_t quotient =
        v == 0 ? 0
               : static_cast<int64_t>(std::floor(static_cast<long double>(u) / static_cast<long double>(v)));
    return std::array{u + v,          u - v,         u * v, quotient, v == 0 ? 0 : u - quotient * v,
                      std::min(u, v), std::max(u, v)}[op];
  }

  Sample draw(int depth) {
    if (depth == 0 || pick(5) == 0) {
      if (pick(5) < 3) return variables_[pick(4)];
      const int64_t constant = pick(2) == 0 ? pick(13) - 6 : 2 << pick(2);
      return {constant, std::vector(points_.size(), constant)};
    }
    Sample a = draw(depth - 1);
    // Rules for divisions mostly want a simple divisor, and one that has been seen before.
    const Sample b = pick(8) == 0 ? last_ : last_ = draw(pick(2) == 0 ? 0 : std::min(depth - 1, 2));
    const int64_t op = pick(7);
    const Expr x = a.expr;
    const Expr y = b.expr;
    a.expr = std::array{x + y, x - y, x * y, floordiv(x, y), mod(x, y), min(x, y), max(x, y)}[op];
    for (size_t p = 0; p < points_.size(); ++p) a.values[p] = meaning(op, a.values[p], b.values[p]);
    return a;
  }

  Sample fresh(int depth) {
    last_ = variables_[0];
    return draw(depth);
  }

  Setting draw_setting() {
    Setting setting;
    const std::array<Expr, 5> begins = {0, -2, i - 2, -M, floordiv(i, 2)};
    setting.ranges = {{i, -pick(4), pick(3) == 0 ? pick(5) : N}, {j, begins[pick(5)], pick(3) == 0 ? 3 : M}};
    for (int64_t count = pick(4); count > 0; --count) {
      const Expr fact = fresh(2).expr;
      const bool is_equality = pick(4) == 0;
      is_equality ? setting.assumed.assume_zero(fact) : setting.assumed.assume_nonnegative(fact);
      setting.not_negative.insert(setting.not_negative.end(), {fact, is_equality ? -fact : fact});
    }
    setting.facts = setting.assumed;
    for (const auto& [index, begin, end] : setting.ranges) {
      setting.facts.assume_range(index, begin, end);
      setting.not_negative.insert(setting.not_negative.end(), {index - begin, end - 1 - index});
    }
    for (const Expr fact : setting.not_negative) setting.text += ", " + to_string(fact) + " >= 0";
    for (size_t p = 0; p < points_.size(); ++p) {
      if (holds(setting, points_[p])) setting.inside.push_back(p);
    }
    return setting;
  }

  static bool holds(const Setting& setting, const std::map<Expr, int64_t>& point) {
    return std::ranges::all_of(setting.not_negative, [&](Expr fact) { return at(point, fact) >= 0; });
  }

  std::vector<std::map<Expr, int64_t>> points_;
  std::vector<Sample> variables_;
  Sample last_;
  std::mt19937 random_;
};

TEST_F(BruteForceTest, NormalFormKeepsValues) {
  for (int trial = 0; trial < 500; ++trial) {
    const Sample sample = fresh(4);
    for (size_t p = 0; p < points_.size(); ++p)
      ASSERT_EQ(at(p, sample.expr), sample.values[p]) << to_string(sample.expr);
  }
}

TEST_F(BruteForceTest, PartsMakeTheWhole) {
  for (int trial = 0; trial < 500; ++trial) {
    const Sample a = fresh(3);
    const Sample b = fresh(2);
    SCOPED_TRACE(to_string(a.expr) + " and " + to_string(b.expr));
    const Expr substituted = substitute(a.expr, {{i, b.expr}, {j, i}});
    const Division division = divide_terms(a.expr, b.expr);
    const Linear line = linear_in(a.expr, i).value_or(Linear{0, a.expr});
    for (size_t p = trial % 7; p < points_.size(); p += 7) {
      std::map<Expr, int64_t> moved = points_[p];
      moved[j] = std::exchange(moved[i], b.values[p]);
      ASSERT_EQ(at(p, substituted), at(moved, a.expr));
      ASSERT_EQ(b.values[p] * at(p, division.quotient) + at(p, division.remainder), a.values[p]);
      ASSERT_EQ(at(p, line.slope) * at(p, i) + at(p, line.rest), a.values[p]);
    }
  }
}

// A claim that is false by just 1 is the likeliest to be proved wrongly.
TEST_F(BruteForceTest, NothingFalseIsProved) {
  int proofs = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const Setting setting = draw_setting();
    const Sample goal = fresh(3);
    if (setting.inside.empty()) continue;
    SCOPED_TRACE(to_string(goal.expr) + setting.text);
    const auto [least, most] =
        std::ranges::minmax(setting.inside | std::views::transform([&](size_t p) { return goal.values[p]; }));
    ASSERT_FALSE(setting.facts.is_contradictory());
    ASSERT_FALSE(setting.facts.proves_less(least, goal.expr));
    ASSERT_FALSE(setting.facts.proves_less(goal.expr, most));
    ASSERT_TRUE(least == most || !setting.facts.proves_equal(goal.expr, least));
    proofs += setting.facts.proves_at_most(least, goal.expr) ? 1 : 0;
    if (const auto point = setting.facts.counterexample(goal.expr - least - 1)) {
      ASSERT_TRUE(holds(setting, *point) && at(*point, goal.expr) <= least);
    }
  }
  EXPECT_GT(proofs, 250);
}

TEST_F(BruteForceTest, BoundsAndSimplificationsHold) {
  int simplified = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const Setting setting = draw_setting();
    const Sample goal = fresh(3);
    SCOPED_TRACE(to_string(goal.expr) + setting.text);
    const std::optional<Bounds> bounds = bounds_of(goal.expr, setting.ranges, setting.assumed);
    const Expr simpler = setting.facts.simplify(goal.expr);
    simplified += simpler != goal.expr ? 1 : 0;
    for (const size_t p : setting.inside) {
      ASSERT_EQ(at(p, simpler), goal.values[p]);
      ASSERT_TRUE(!bounds ||
                  (at(p, bounds->lowest) <= goal.values[p] && goal.values[p] <= at(p, bounds->highest)));
    }
  }
  EXPECT_GT(simplified, 200);
}

TEST_F(BruteForceTest, ExactBoundsAreReached) {
  for (int trial = 0; trial < 1000; ++trial) {
    const Expr goal = fresh(3).expr;
    const std::vector<IndexRange> ranges = {{i, -pick(4), N},
                                            {j, pick(2) == 0 ? i - 2 : -1, M + pick(2) * i}};
    const std::optional<Bounds> bounds = bounds_of(goal, ranges, {});
    if (!bounds || !bounds->exact) continue;
    std::map<Expr, int64_t> point = {{N, pick(5)}, {M, pick(4)}};
    std::set<int64_t> values;
    for (point[i] = at(point, ranges[0].begin); point[i] < point[N]; ++point[i]) {
      for (point[j] = at(point, ranges[1].begin); point[j] < at(point, ranges[1].end); ++point[j])
        values.insert(at(point, goal));
    }
    if (values.empty()) continue;
    ASSERT_EQ(at(point, bounds->lowest), *values.begin()) << to_string(goal);
    ASSERT_EQ(at(point, bounds->highest), *values.rbegin()) << to_string(goal);
  }
}

}  // namespace
}  // namespace tdslc::sym
