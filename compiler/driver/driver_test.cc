#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "compiler/check/check.h"
#include "compiler/driver/comparison.h"
#include "compiler/driver/random_inputs.h"
#include "compiler/driver/sizes.h"
#include "compiler/interpret/interpret.h"

namespace tdslc::driver {
namespace {

using testing::HasSubstr;
using testing::Optional;

// An export, with random inputs and the reference's results.
struct Trial {
  Trial(const std::string& source, const Sizes& named)
      : function(check::check_text("test.tdsl", source, {}).exports.at(0)),
        sizes(known_sizes(function, {}, {.sizes = named})) {
    with_random_inputs(function, sizes, {}, 0, [&](const Arrays& drawn) {
      wanted = interpret::run(function, drawn);
      arguments = drawn;
    });
  }

  // What `tdslc test` says if cell `at` of y is changed.
  std::optional<std::string> verdict(int64_t at,
                                     const std::function<long double(long double)>& change) const {
    Arrays got = wanted;
    const tensor::Scalar changed{.real = static_cast<double>(change(element(got["y"], at).real()))};
    interpret::set(got["y"], at, tensor::convert(got["y"].type, Type::F64, changed));
    return difference(got, wanted, arguments, survey(function, sizes),
                      [&](const Arrays& moved) { return interpret::run(function, moved); });
  }

  std::vector<long double> values(const std::string& name) const {
    std::vector<long double> all;
    for (int64_t at = 0; at < element_count(arguments.at(name)); ++at)
      all.push_back(element(arguments.at(name), at).real());
    return all;
  }

  tensor::Function function;
  SizeValues sizes;
  Arrays arguments, wanted;
};

std::string row_sums(const std::string& type) {
  return "export def f(x: " + type + "[M, N]) -> (y: " + type + "[M]) { y[i] = sum[j](x[i, j]) }";
}

TEST(Comparison, ToleranceFollowsTheType) {
  const auto off_by = [](const std::string& type, long double share) {
    return Trial(row_sums(type), {{"M", 9}, {"N", 100}}).verdict(4, [&](long double y) {
      return y * (1 + share);
    });
  };
  EXPECT_EQ(off_by("f64", 1e-15), std::nullopt);
  EXPECT_THAT(off_by("f64", 1e-11), Optional(HasSubstr("y differs in 1 of 9 cells: at [4] it is")));
  EXPECT_EQ(off_by("f32", 1e-6), std::nullopt);
  EXPECT_NE(off_by("f32", 1e-3), std::nullopt);
  EXPECT_EQ(off_by("bf16", 0x1p-8), std::nullopt);
  EXPECT_NE(off_by("bf16", 0x1p-5), std::nullopt);
}

TEST(Comparison, IntegersAndNansMustMatch) {
  EXPECT_NE(Trial(row_sums("i32"), {{"M", 3}, {"N", 9}}).verdict(0, [](long double y) { return y + 1; }),
            std::nullopt);
  EXPECT_THAT(Trial(row_sums("f32"), {{"M", 3}, {"N", 9}}).verdict(0, [](long double) { return NAN; }),
              Optional(HasSubstr("it is nan")));
}

TEST(Comparison, ACastFromAFloatMayStepByOne) {
  const Trial trial("export def f(x: u8[N]) -> (y: i32[N]) { y = i32(f32(x) / 3) }", {{"N", 50}});
  EXPECT_EQ(trial.verdict(7, [](long double y) { return y + 1; }), std::nullopt);
  EXPECT_NE(trial.verdict(7, [](long double y) { return y + 2; }), std::nullopt);
}

TEST(Comparison, AllowsForCancellationAndNoMore) {
  const Trial trial(
      "export def f(a: f32[N], b: f32[N]) -> (y: f32[N]) { y = (a + 1e-4 * b) * 3 - a * 2 - a }",
      {{"N", 50}});
  EXPECT_EQ(trial.verdict(7, [](long double y) { return y + 1e-8; }), std::nullopt);
  EXPECT_NE(trial.verdict(7, [](long double y) { return y + 1e-4; }), std::nullopt);
}

TEST(RandomInputs, FloatsAreCloseToNormal) {
  long double sum = 0, squares = 0;
  for (const long double x : Trial(row_sums("bf16"), {{"M", 100}, {"N", 100}}).values("x")) {
    sum += x;
    squares += x * x;
  }
  EXPECT_NEAR(sum / 1e4, 0, 0.05);
  EXPECT_NEAR(squares / 1e4, 1, 0.05);
}

TEST(RandomInputs, SubscriptsCoverTheirAxis) {
  const Trial trial("export def f(x: f32[N], at: i16[M]) -> (y) { copy = at; y[i] = x[copy[i]] }",
                    {{"N", 7}, {"M", 200}});
  EXPECT_EQ(std::ranges::min(trial.values("at")), 0);
  EXPECT_EQ(std::ranges::max(trial.values("at")), 6);
}

TEST(RandomInputs, ComputedSubscriptsShrinkUntilTheyFit) {
  const Trial trial("export def f(x: f32[N], at: i64[M]) -> (y) { y[i] = x[2 * at[i]] }",
                    {{"N", 99}, {"M", 999}});
  EXPECT_EQ(std::ranges::max(trial.values("at")), 49);
}

TEST(RandomInputs, EndsOfRangesAscend) {
  const Trial trial(
      "export def f(at: i32[R + 1], x: f32[Z]) -> (y: f32[R]) { y[r] = sum[p in at[r]..at[r + 1]](x[p]) }",
      {{"R", 99}, {"Z", 9}});
  EXPECT_TRUE(std::ranges::is_sorted(trial.values("at")));
  EXPECT_EQ(trial.values("at").back(), 9);
}

TEST(AwkwardSizes, AreVariedAndValid) {
  const std::string source =
      "export def f(x: f32[M, N]) -> (y) { require N % 4 == 0; y[i, j] = x[i + 2, j] }";
  const tensor::Function function = check::check_text("test.tdsl", source, {}).exports.at(0);
  const std::vector<SizeValues> sets = awkward_sizes(function, {}, 0);
  for (const sym::Expr size : function.sizes()) {
    EXPECT_TRUE(std::ranges::any_of(sets, [&](const SizeValues& sizes) { return sizes.at(size) > 4000; }));
  }
  for (const SizeValues& sizes : sets) {
    EXPECT_GE(sizes.at(function.sizes()[0]), 2);
    EXPECT_EQ(sizes.at(function.sizes()[1]) % 4, 0);
  }
}

}  // namespace
}  // namespace tdslc::driver
