// What programs mean: their signatures, and their results on the reference interpreter.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "compiler/check/sources_test.h"
#include "compiler/interpret/interpret.h"

namespace tdslc::check {
namespace {

// A tensor of rank 1 or 0 needs no shape.
struct Input {
  std::vector<double> cells;
  std::vector<int64_t> shape;
};

// "y: f32[3] = 1 2 3; z: bool[] = 1", or the error.
std::string results(const std::string& source, const std::map<std::string, Input>& inputs = {}) {
  try {
    const tensor::Function function = checked(source).exports.at(0);
    interpret::Arrays arguments;
    for (const tensor::Parameter& parameter : function.parameters) {
      const Input& input = inputs.at(parameter.name);
      const bool is_size = parameter.kind == tensor::Parameter::Kind::Size;
      const bool is_vector = !is_size && function.tensors[parameter.tensor].shape.size() == 1;
      const auto count = static_cast<int64_t>(input.cells.size());
      interpret::Array array = interpret::zeros(Type::F64, is_vector ? std::vector{count} : input.shape);
      for (int64_t k = 0; k < count; ++k) interpret::set(array, k, {.real = input.cells[k]});
      arguments[parameter.name] =
          interpret::converted(array, is_size ? Type::I64 : function.tensors[parameter.tensor].type);
    }
    std::string text;
    for (const auto& [name, array] : interpret::run(function, arguments)) {
      text += fmt::format("{}{}: {}[", text.empty() ? "" : "; ", name, name_of(array.type));
      for (size_t axis = 0; axis < array.shape.size(); ++axis)
        text += fmt::format("{}{}", axis > 0 ? ", " : "", array.shape[axis]);
      text += "] =";
      for (int64_t k = 0; k < interpret::element_count(array); ++k) {
        const tensor::Scalar cell = interpret::get(array, k);
        text += is_float(array.type) ? fmt::format(" {}", cell.real) : fmt::format(" {}", cell.integer);
      }
    }
    return text;
  } catch (const UserError& error) {
    return error.what();
  }
}

std::string result_types(const std::string& source) {
  const std::string signature = checked(source).exports.at(0).signature;
  return signature.substr(signature.find("-> ") + 3);
}

const std::map<std::string, Input> kX = {{"x", {{1, 2, 3, 4}}}};

TEST(Types, MixedOperands) {
  EXPECT_EQ(
      result_types("(a: u8, b: u32, c: i8, d: u16, h: f16, z: c64, w: f64) -> (p, q, r, s, t, u, v, m) {"
                   "p = a + b; q = c + b; r = a + d; s = a << b; t = 1 << b; u = h * c; v = z * w; m = "
                   "max(a, d, b) }"),
      "(p: u32, q: i64, r: i32, s: i32, t: u32, u: f32, v: c128, m: u32)");
}

TEST(Types, AChoiceKeepsANarrowTypeOnlyBesideAConstantThatItHolds) {
  EXPECT_EQ(
      result_types(
          "(h: f16[N], u: u8[N]) -> (a, b, c, d, e, g) { a = h[0] ?? 0.1; b = h[0] ?? -inf; c = u[0] ?? -1\n"
          "d = u[0] ?? 255; e = u[0] ?? N; g = [h[0], 1, 2] }"),
      "(a: f32, b: f16, c: i32, d: u8, e: i32, g: f16[3])");
}

TEST(Types, ALocalIsUntypedUnlessItIsUpdated) {
  EXPECT_EQ(results("(x: f64[N]) -> (a, b, c) { s = 0.1; t = 0.1; t *= 1; half = N // 2\n"
                    "a = x[0] * s; b = x[0] * t; c[i in 0..half] = i }",
                    kX),
            "a: f64[] = 0.1; b: f64[] = 0.10000000149011612; c: i64[2] = 0 1");
}

TEST(Types, UntypedTermsAndTablesKeepTheirDigits) {
  EXPECT_EQ(results("const T = [0.1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17]\n"
                    "(x: i32[N]) -> (a: f64, b: f64[N], c) { a = sum[i](x[i] > 3 ? 0.1 : 0); b[i] = T[x[i] - "
                    "1]; c = T[x[3] * 4] }",
                    kX),
            "a: f64[] = 0.1; b: f64[4] = 0.1 2 3 4; c: f32[] = 17");
}

TEST(Types, ConstantsReachTheTopOfU64) {
  EXPECT_EQ(results("(u: u64) -> (y, z) { y = (u * 0x9E3779B97F4A7C15) >> 60; z = (u | 1 << 63) > 1 << 62 }",
                    {{"u", {{1}}}}),
            "y: u64[] = 9; z: bool[] = 1");
}

TEST(Types, AWideShiftCountDoesNotWrapIntoRange) {
  EXPECT_EQ(results("(x: i32[N], by: i64) -> (y) { y = x << by }", {{"x", {{1}}}, {"by", {{4294967297.0}}}}),
            "y: i32[1] = 0");
}

TEST(Types, ASizeMustFitTheTypeThatItMeets) {
  const std::string source = "(n: i32, N: size) -> (y) { y = n + N }";
  EXPECT_EQ(results(source, {{"n", {{1}}}, {"N", {{5}}}}), "y: i32[] = 6");
  EXPECT_PRED2(holds, results(source, {{"n", {{1}}}, {"N", {{3e9}}}}), "N meets a value of type i32");
}

TEST(Reducers, AStateIsNotNarrowedToItsTerms) {
  EXPECT_EQ(results("reducer wide(a, b) from 0 = f64(a) + b\nreducer every(a, b) from true = a and b\n"
                    "(x: f32[N]) -> (y, z) { y = wide[i](x[i]); z = every[i](x[i] > 1) }",
                    kX),
            "y: f64[] = 10; z: bool[] = 0");
}

TEST(Reducers, AMeanCountsTheTermsOfDependentRanges) {
  EXPECT_EQ(
      results("(x: f32[N]) -> (y, p) { y = mean[i in 0..N, j in 0..i + 1](x[j]); p = mean[i](x[i] > 1) }",
              kX),
      "p: f32[] = 0.75; y: f32[] = 2");
}

TEST(Names, AResultMayBeNamedAfterWhatComputesIt) {
  EXPECT_EQ(results("(x: f32[N]) -> (sum, abs) { sum = sum[x2](x[x2]); abs = abs(-sum) }", kX),
            "abs: f32[] = 10; sum: f32[] = 10");
}

TEST(Names, AnIndexDoesNotHideATensorThatIsSubscripted) {
  EXPECT_EQ(results("(x: i32[N]) -> (y) { y[x] = x[x] + x }", kX), "y: i64[4] = 1 3 5 7");
}

TEST(Calls, ScalarFunctionsTakeWholeTensorsDefaultsAndReductions) {
  EXPECT_EQ(results("def poly(x, by = 2) = { c = [1, x, x * x]; by * sum[k](c[k]) }\ndef one(x) = 1\n"
                    "(x: f32[N]) -> (y, z) { y = poly(x) - poly(x, by = 1); z = one(x) }",
                    kX),
            "y: f32[4] = 3 7 13 21; z: i64[4] = 1 1 1 1");
}

TEST(Calls, ACallUnderAConditionIsCheckedOnlyWhereItIsTaken) {
  const std::string source =
      "def pick(x: f32[N], at: i64) -> (y: f32[1]) { y = x[at] }\n"
      "(x: f32[N], on: bool) -> (y, z) { y = on ? pick(x, i64(x[3])) : 7; z[i] = on ? pick(x, i64(x[3]))[i] "
      ": 8 }";
  EXPECT_EQ(results(source, {{"x", {{1, 2, 3, 99}}}, {"on", {{0}}}}), "y: f32[1] = 7; z: f32[1] = 8");
  EXPECT_EQ(results(source, {{"x", {{1, 2, 3, 1}}}, {"on", {{1}}}}), "y: f32[1] = 2; z: f32[1] = 2");
  EXPECT_PRED2(holds, results(source, {{"x", {{1, 2, 3, 99}}}, {"on", {{1}}}}), "99");
}

TEST(Calls, ArgumentsAreTakenBeforeTheCall) {
  EXPECT_EQ(results("def add(inout p: T[N], q: T[N]) -> (old) { old = p; p += 1; p += q }\n"
                    "(x: i32[N]) -> (y, z) { y = x; z = add(y, y) }",
                    kX),
            "y: i32[4] = 3 5 7 9; z: i32[4] = 1 2 3 4");
}

TEST(Calls, SizesAreSolvedFromExpressions) {
  EXPECT_EQ(
      result_types("def g(a: T[H * D], b: T[D], c: T[2 * R + 1], S: size = 3) -> (y: T[H, R, S]) { y = 0 }\n"
                   "(a: f32[4 * M * K], b: f32[K], c: f32[N]) -> (y) { require N % 2 == 1; y = g(a, b, c) }"),
      "(y: f32[4 * M, " + sym::to_string(sym::floordiv(sym::Expr::new_size("N") - 1, 2)) + ", 3])");
}

TEST(Packs, InGroupsReducersAndSequenceFunctions) {
  EXPECT_EQ(results("(x: i32[A, A]) -> (a, b, c: i32[A, A], d, e) { a[(*i)] = x[*reversed(i)]; b = "
                    "sum[*i](x[*i]); s = shape(x)\n"
                    "c[*i] = x[*modify(i, 1, i[1] - 1)] ?? len(i); d: i32[*pop_back(s)] = 5; e[*p] = "
                    "sum[*k](x[*p, *k] * d[*k]) }",
                    {{"x", {{1, 2, 3, 4}, {2, 2}}}}),
            "a: i32[4] = 1 3 2 4; b: i32[] = 10; c: i32[2, 2] = 2 1 2 3; d: i32[2] = 5 5; e: i32[2] = 15 35");
}

TEST(Updates, RangesSlicesGroupsAndRotations) {
  EXPECT_EQ(results("(x: i32[4]) -> (a, b: i32[2, 2], c, d) { a = x; a[(i + 1) % 4] = x[i]; b = 0; b[k // 2, "
                    "k % 2] = x[k]\n"
                    "b[1, :] *= [1, 10] if b[0, :] > 1; c = x; c[i in 1..x[2]] -= c[i - 1]; d = x; d[(i, j)] "
                    "max= b[j, i] }",
                    kX),
            "a: i32[4] = 4 1 2 3; b: i32[2, 2] = 1 2 3 40; c: i32[4] = 1 1 1 4; d: i32[4] = 1 3 3 40");
}

TEST(Scans, UndeclaredTensorsGetTheNarrowestTypes) {
  EXPECT_EQ(
      result_types("(x: f16[N], u: u32[N]) -> (a, b, c, d, e, g, h, m) { scan t {\n"
                   "a[t] = t == 0 ? x[t] : a[t - 1]; b[t] = (b[t - 1] ?? false) or x[t] > 0\n"
                   "c[t] = ((c[t - 1] ?? 0) + t) * 0.5 + x[t]; d[t] = (d[t - 1] ?? 1) * 2; e[t] = (e[t - 1] "
                   "?? 1) * 0.5\n"
                   "g[t] = h[t - 1] ?? 0; h[t] = g[t] + u[t] }\nscan t { m[t] = ~(m[t - 1] ?? 0) ^ u[t] } }"),
      "(a: f16[N], b: bool[N], c: f32[N], d: i64[N], e: f32[N], g: u32[N], h: u32[N], m: u32[N])");
}

TEST(Scans, AConditionCanMakeAStepEarlier) {
  EXPECT_EQ(results("(x: i32[N]) -> (a) { scan t { a[t] = sum[k](k < t ? a[k] : 0) + x[t] } }", kX),
            "a: i32[4] = 1 3 7 15");
}

TEST(Repeats, NestAndCarryInoutArguments) {
  EXPECT_EQ(results("def twice(inout p: i32[N], at: i64) { p[at] *= 2 }\ndef leave(inout p: i32[N]) {}\n"
                    "(x: i32[N]) -> (y, z) { y = x; z = x; repeat t in 0..N { leave(z); repeat u in 0..t { "
                    "twice(y, u) } } }",
                    kX),
            "y: i32[4] = 8 8 6 4; z: i32[4] = 1 2 3 4");
}

TEST(Repeats, ARoundThatIsNeverReachedNeedsNoBounds) {
  EXPECT_EQ(results("(x: f32[N]) -> (y) { y = 0.0; repeat t in 0..1000 while y < 3 { y += x[t] } }", kX),
            "y: f32[] = 3");
}

TEST(Einsum, TakesExpressionsScalarsAndUntypedLiterals) {
  EXPECT_EQ(results("(x: f64[2]) -> (y) { y = einsum(\"i,,i\", x * 2, 0.5, [0.1, 0]) }", {{"x", {{1, 5}}}}),
            "y: f64[] = 0.1");
}

}  // namespace
}  // namespace tdslc::check
