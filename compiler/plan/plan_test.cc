#include "compiler/plan/plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/base/error.h"
#include "compiler/check/check.h"
#include "compiler/emit/explain.h"
#include "compiler/pipeline.h"

namespace tdslc::plan {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

loops::Program program_of(const std::string& source, const CompileOptions& options = {}) {
  return lowered(check::check_text("test.tdsl", source, {}).exports.at(0), Target::Cuda, options);
}

// Such as "Map, loop { Reduce, swap }".
std::string outline(const std::vector<Step>& steps) {
  std::string text;
  for (const Step& step : steps) {
    const auto* kernel = std::get_if<Kernel>(&step);
    const auto* loop = std::get_if<Loop>(&step);
    text += text.empty() ? "" : ", ";
    text += kernel != nullptr ? std::string(name_of(kernel->family))
            : loop != nullptr ? "loop { " + outline(loop->body) + " }"
                              : "swap";
  }
  return text;
}

std::string outline(const std::string& source) { return outline(program_of(source).plan.steps); }
std::vector<std::string> stored(const std::string& source) {
  return emit::summary(program_of(source)).stored;
}
Kernel only_kernel(const std::string& source) {
  return std::get<Kernel>(program_of(source).plan.steps.at(0));
}

std::string error_of(const std::string& source, const CompileOptions& options = {}) {
  try {
    program_of(source, options);
  } catch (const UserError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Virtualize, InlinesWhatIsCheapAndStoresWhatIsNot) {
  EXPECT_THAT(stored("export def f(x: f32[N]) -> (y) { t[i] = x[i] + 1; y[i] = t[i] - t[i + 1] }"),
              IsEmpty());
  EXPECT_THAT(stored("export def f(x: f32[N]) -> (y) { t[i] = tanh(x[i]); y[i, j] = t[i] * t[j] }"),
              ElementsAre("t"));
}

TEST(Virtualize, KeepsPromises) {
  EXPECT_THAT(stored("export def f(x: f32[N]) -> (y) { @stored t[i] = x[i]; y[i] = t[i] }"),
              ElementsAre("t"));
  EXPECT_THAT(stored("export def f(x: f32[N]) -> (y) { @virtual t[i] = tanh(x[i]); y[i, j] = t[i] * t[j] }"),
              IsEmpty());
}

TEST(Virtualize, StoresALocalThatTwoComparisonsMustAgreeOn) {
  EXPECT_THAT(stored("export def f(x: f32[N]) -> (y) { t[i] = x[i] * 3 + 1; y[i] = t[i] == max[j](t[j]) }"),
              ElementsAre("t"));
  EXPECT_THAT(stored("export def f(x: f32[N]) -> (y) { t[i] = x[i] * 3 + 1; y[i] = t[i] > 0 ? t[i] : 0 }"),
              IsEmpty());
}

TEST(Virtualize, HoistsCostlyWorkThatALoopRepeats) {
  EXPECT_EQ(outline("export def f(x: f32[M, N], g: f32[N]) -> (y) { y[i, j] = x[i, j] * tanh(g[j]) }"),
            "Map, Map");
  EXPECT_EQ(outline("export def f(x: f32[M, N], g: f32[N]) -> (y) { y[i, j] = x[i, j] * (g[j] + 1) }"),
            "Map");
}

TEST(Group, EqualReductionsAreComputedOnce) {
  const Kernel kernel = only_kernel(
      "export def f(x: f32[M, N]) -> (y) { y[i, j] = (x[i, j] - max[k](x[i, k])) * max[l](x[i, l]) }");
  ASSERT_EQ(kernel.passes.size(), 1);
  EXPECT_EQ(kernel.passes[0].reductions.size(), 1);
}

TEST(Group, DependentReductionsShareAPassOnlyThroughALink) {
  const auto passes = [](const std::string& sum) {
    return only_kernel(
               "export def f(x: f32[M, N]) -> (y) { m[i] = max[j](x[i, j]); mu[i] = mean[j](x[i, j]); y[i] "
               "= " +
               sum + " }")
        .passes.size();
  };
  EXPECT_EQ(passes("sum[j](exp(x[i, j] - m[i]) * x[i, j])"), 1);
  EXPECT_EQ(passes("sum[j]((x[i, j] - mu[i]) ** 2)"), 1);
  EXPECT_EQ(passes("sum[j](exp(x[i, j] - m[i]) * (x[i, j] - m[i]))"), 2);
  EXPECT_EQ(passes("sum[j](exp(2 * x[i, j] - m[i]))"), 2);
  EXPECT_EQ(passes("sum[j]((x[i, j] - sum[k](x[i, k]) / (N - 1)) ** 2)"), 2);
}

TEST(Families, AProductTakesItsEpilogueAndItsSibling) {
  const Kernel kernel = only_kernel(R"(export def f(x: f32[M, K], u: f32[N, K], v: f32[N, K]) -> (y) {
    y[i, j] = tanh(sum[k](x[i, k] * u[j, k])) * sum[k](x[i, k] * v[j, k]) })");
  ASSERT_EQ(kernel.family, Family::Contract);
  EXPECT_EQ(kernel.contraction->products.size(), 2);
  EXPECT_EQ(kernel.contraction->a.size(), 1);
  EXPECT_EQ(kernel.contraction->b.size(), 2);
}

TEST(Families, AGroupOnTheLeftKeepsItsAxesApart) {
  const Kernel kernel = only_kernel(
      "export def f(p: f32[H, M, K], v: f32[H, K, D]) -> (y) { y[i, (h, d)] = sum[k](p[h, i, k] * v[h, k, "
      "d]) }");
  ASSERT_EQ(kernel.family, Family::Contract);
  EXPECT_EQ(kernel.contraction->batch.size(), 1);
}

TEST(Buffers, WritesInPlaceOnlyWhereThatIsSafe) {
  EXPECT_EQ(outline("export def f(inout x: f32[N]) { x = x * 2 }"), "Map");
  EXPECT_EQ(outline("export def f(inout x: f32[N]) { x[i] = x[N - 1 - i] }"), "Map, Map");
  EXPECT_EQ(outline("export def f(inout c: f32[L, D], x: f32[D], at: i64) { c[at, d] = x[d] }"), "Map");
  EXPECT_EQ(outline("export def f(inout c: f32[4, D]) { c[0, d] = c[1, D - 1 - d] }"), "Map");
}

TEST(Buffers, ACountedLoopSwapsItsState) {
  EXPECT_EQ(
      outline(
          "export def f(x: f32[N], T: size) -> (u) { u = x; repeat t in 0..T { u[i] = u[(i + 1) % N] } }"),
      "Map, loop { Map, swap }, Map");
}

TEST(Promises, MaxKernelsIsKeptOrRefused) {
  const std::string body = " export def f(x: f32[M, N], g: f32[N]) -> (y) { y[i, j] = x[i, j] * tanh(g[j]) }";
  EXPECT_EQ(emit::summary(program_of("@max_kernels(1)" + body)).kernels, 1);
  EXPECT_THAT(error_of("@max_kernels(1) export def f(inout x: f32[N]) { x[i] = x[N - 1 - i] }"),
              HasSubstr("test.tdsl:1:28: error: 'f' needs 2 kernels on cuda, but @max_kernels promises 1"));
}

TEST(Promises, FixedSizesMustMeetTheRequirements) {
  EXPECT_THAT(
      error_of("export def f(x: f32[N]) -> (y) { require N % 8 == 0; y = x }", {.fixed_sizes = {{"N", 7}}}),
      HasSubstr("'f' cannot run at the fixed sizes"));
}

TEST(Explain, SaysHowOftenALocalIsReadAndWhatAKernelMoves) {
  const std::string text = emit::explain_plan(
      program_of("export def f(x: f32[N]) -> (y) { t[i] = x[i] + 1; y[i] = t[i] * t[N - 1 - i] }"));
  EXPECT_THAT(text, HasSubstr("t: virtual; a cell is read 2 times"));
  EXPECT_THAT(text, HasSubstr("bytes: 8 * N\n  operations: 3 * N"));
}

}  // namespace
}  // namespace tdslc::plan
