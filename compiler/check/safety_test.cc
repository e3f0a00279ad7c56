// What the back end relies on: each access has the guard, the check or the requirement that it needs, and
// no more.
#include <gtest/gtest.h>

#include <string>
#include <variant>

#include "compiler/check/sources_test.h"
#include "compiler/tensor/print.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

// "guard 1 <= i; require 3 <= N; check x", for a function's last statement.
std::string protections(const std::string& body) {
  const tensor::Function function =
      checked("(x: f32[N], w: f32[M], on: bool[N], at: i64[N], byte: u8[N], t: f32[256]) -> (y) { " + body +
              " }")
          .exports.at(0);
  std::string text;
  const auto add = [&](const std::string& words) { text += (text.empty() ? "" : "; ") + words; };
  for (const tensor::Value node : tensor::postorder(tensor::values_of(function.body.back()))) {
    const bool has_guard = node.op() == tensor::Op::Read || node.op() == tensor::Op::Reduce;
    if (has_guard && !node.guard().is(1)) add("guard " + tensor::to_string(node.guard(), function));
    if (node.op() == tensor::Op::Checked) add("check " + function.sites[node.id()].tensor);
  }
  for (const tensor::Requirement& each : function.requirements)
    add("require " + tensor::to_string(each.condition, function));
  return text;
}

TEST(Safety, WhatRangesProveNeedsNothing) {
  EXPECT_EQ(
      protections(
          "y[i in 0..N] = x[(i + 1) % N] + x[clamp(i - 1, 0, N - 1)] + x[i >> 1] + x[i < 1 ? 0 : i - 1]"),
      "");
  EXPECT_EQ(
      protections(
          "y[i] = t[byte[i]] + t[at[i] & 255] + t[at[i] % 256] + t[clamp(at[i], 0, 255)] + (x[i] ?? 0)"),
      "");
}

TEST(Safety, OnlyTheBoundThatAConditionProvesIsAGuard) {
  EXPECT_EQ(protections("y[i] = on[i] and i != 0 ? x[i - 1] : 0"), "guard 0 <= i - 1");
  EXPECT_EQ(protections("y[i in 0..N] = x[i + 1] ?? 0"), "guard i + 1 < N");
  EXPECT_EQ(protections("y[i] = 0 <= at[i] < M ? w[at[i]] : 0"), "guard 0 <= at[i] and at[i] < M");
}

TEST(Safety, AReadStaysSafeOutsideTheLoopsOfOtherIndices) {
  EXPECT_EQ(protections("y = sum[i](x[i] - x[0])"), "guard 0 < N");
  EXPECT_EQ(protections("y[j] = w[j] * x[2]"), "guard 2 < N; require 3 <= N or M < 1");
}

TEST(Safety, WhatHoldsForSomeSizesIsRequiredOnce) {
  EXPECT_EQ(protections("y = x[0] + x[2] + x[1] + x[5]"), "require 6 <= N");
  EXPECT_EQ(protections("y[j in 0..M] = x[j]"), "require M <= N");
}

TEST(Safety, DataIsCheckedWhereItIsReached) {
  EXPECT_EQ(protections("y[i] = w[at[i]] * w[at[i]]"), "guard 0 <= at[i] and at[i] < M; check w");
  EXPECT_EQ(protections("y[i] = on[i] ? x[i + 1] : 0"), "guard on[i] and i + 1 < N; check x");
}

TEST(Safety, AReductionTakesTheConditionsOnItsOwnIndices) {
  EXPECT_EQ(protections("y[i] = on[i] ? sum[j](w[j] * x[i]) : 0"), "guard on[i]");
  EXPECT_EQ(protections("y[i] = on[i] ? sum[j](w[j]) : 0"), "");
}

TEST(Safety, AScanGuardsWhatMakesAStepEarlier) {
  EXPECT_EQ(protections("scan i { y[i] = x[i] + (y[i - 1] ?? 0) }"), "guard 0 <= i - 1");
  EXPECT_PRED2(holds, protections("scan i { y[i] = x[i] + sum[k](k < i ? y[k] : 0) }"), "guard k < i");
}

TEST(Statements, OnlyAnUpdateOfSomeCellsIsAScatter) {
  const auto last = [](const std::string& update) {
    return checked("(inout y: f32[N, 4], x: f32[N], at: i64[N], row: i64) { " + update + " }")
        .exports.at(0)
        .body.back();
  };
  for (const char* update : {"y += 1", "y[i, j] = x[i] if j > 0", "y[:, :] = 0"}) {
    EXPECT_TRUE(std::holds_alternative<tensor::Definition>(last(update))) << update;
  }
  for (const char* update :
       {"y[i, 0] += x[i]", "y[i, at[i]] += 1", "y[row, :] *= 2", "y[row + k, 0] += x[k]"}) {
    EXPECT_TRUE(std::get<tensor::Update>(last(update)).is_injective) << update;
  }
  for (const char* update : {"y[at[i], 0] = x[i]", "y[i // 2, 0] += x[i]"}) {
    EXPECT_FALSE(std::get<tensor::Update>(last(update)).is_injective) << update;
  }
}

TEST(Statements, CallsAreInlinedButNotSubstituted) {
  const tensor::Function function = checked(
                                        "def g(v: f32[N]) -> (r) { e = exp(v); r = e + 1 }\n(x: f32[N]) -> "
                                        "(y) { a = g(x * 2); y = g(a) + 1 }")
                                        .exports.at(0);
  std::string names;
  for (const tensor::Statement& statement : function.body) {
    const tensor::Tensor& defined = function.tensors[std::get<tensor::Definition>(statement).tensor];
    names += defined.is_named ? defined.name + " " : "(" + defined.name + ") ";
  }
  EXPECT_EQ(names, "(v) e a e (r) y ");
}

}  // namespace
}  // namespace tdslc::check
