// Programs that are refused, and the words in which they are.
#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "compiler/check/sources_test.h"

namespace tdslc::check {
namespace {

struct Case {
  std::string source;
  std::string message;
  std::string help;
};

// A source that starts with '{' is the body of a function of the usual parameters.
void expect_errors(const std::vector<Case>& cases) {
  const std::string usual = "(x: f32[N], m: f32[M, N], n: i32[N], u: u64[N], z: c64[N], alpha: f32) -> (y) ";
  for (const auto& [source, message, help] : cases) {
    const std::string errors = errors_in(source.starts_with('{') ? usual + source : source);
    EXPECT_TRUE(holds(errors, message) && holds(errors, help)) << source << "\nwanted: " << message << "\n"
                                                               << help << "\n"
                                                               << errors;
  }
}

size_t count_errors(const std::string& source) {
  const std::string errors = errors_in(source);
  size_t count = 0;
  for (size_t at = errors.find(": error: "); at != std::string::npos; at = errors.find(": error: ", at + 1))
    ++count;
  return count;
}

TEST(Errors, ShowThePlaceTheFixAndTheCalls) {
  EXPECT_EQ(errors_in("def half(v) = v / 2\n"
                      "def g(n: T[N]) -> (y) { y = half(n) }\n"
                      "export def f(n: i32[N]) -> (y) {\n  y = g(n)\n}"),
            "t.tdsl:1:17: error: '/' needs a float, but is given i32, and no float precision is guessed\n"
            "    1 | def half(v) = v / 2\n"
            "      |                 ^\n"
            "      = help: write f32(v), or use '//' to divide integers\n"
            "t.tdsl:2:29: note: in 'half', called here\n"
            "    2 | def g(n: T[N]) -> (y) { y = half(n) }\n"
            "      |                             ^~~~~~~\n"
            "t.tdsl:4:7: note: in 'g', called here\n"
            "    4 |   y = g(n)\n"
            "      |       ^~~~\n");
}

TEST(Errors, SeveralAreFoundAndNoneFollowsFromAnother) {
  EXPECT_EQ(count_errors("(x: f32[N]) -> (y) { a[i] = q[i]; b[i] = a[i] + 1; b[0] = 2; c = 1 + z; y = b }"),
            2);
  EXPECT_EQ(count_errors("def g(x: T[N]) -> (y) { y = q }\n(x: f32[N]) -> (y) { a = g(x); y = g(x) + a }"),
            1);
  EXPECT_EQ(count_errors("const A = B\nconst B = A\n() -> (y) { y = A }"), 1);
  EXPECT_EQ(count_errors("(x: f32[N]) -> (y) { scan t { h[t] = q[t] }; repeat k in 0..2 { h += 1 }; y = h }"),
            1);
}

TEST(Errors, Names) {
  expect_errors({
      {"{ y = sqr(x) }", "unknown name 'sqr'", "did you mean 'sqrt'?"},
      {"{ y = x * aplha }", "unknown name 'aplha'", "did you mean 'alpha'?"},
      {"{ y[i] = m[i, k] }", "the index 'k' is bound neither", "sum[k](...)"},
      {"{ y[i] = sum[i](x[i]) }", "the index 'i' hides another"},
      {"{ y[i] = y[i - 1] ?? 0 }", "'y' is read before it is defined", "'scan'"},
      {"{ exp = x; y = exp(x) }", "which cannot be called", "it hides the function"},
      {"{ y = sum(x) }", "'sum' is a reducer", "sum[i](x[i])"},
      {"{ y = summ[i](x[i]) }", "'summ' is not a reducer", "did you mean 'sum'?"},
      {"(x: f32) -> (result) { reslut = x }", "the result 'result' is never defined", "'reslut'"},
      {"(x: float) {}", "unknown type 'float'"},
      {"(x: f32) -> (x) {}", "two parameters or results named 'x'"},
      {"const A = 1\ndef A(x) = x", "'A' is defined twice"},
      {"def g(x: T[N]) -> (y) { y = x * scael }", "unknown name 'scael'"},
      {"def g(x) = h(x)\ndef h(x) = g(x)", "2:12: error: this call is recursive: g -> h -> g"},
      {"def g(x: f32[N]) -> (y: f32[N]) { y[i] = x[i + 1] }", "is outside axis 0 of 'x'"},
  });
}

TEST(Errors, Types) {
  expect_errors({
      {"{ y[i] = 0.5 * n[i] }", "no float precision is guessed", "write f32(n[i])"},
      {"{ y = mean[i](n[i]) }", "'mean' needs a float"},
      {"{ y = n + u }", "no integer type holds both i32 and u64"},
      {"{ y = n + (alpha > 0 ? 1 : 3_000_000_000) }", "the integer 3000000000 does not fit in i32"},
      {"{ y = 2 ** 64 }", "does not fit in 64 bits"},
      {"{ y = 2 ** -1 }", "a constant exponent of 0 or more", "write 2.0"},
      {"{ y = 1e999 }", "outside the range of f64"},
      {"{ y = 010 }", "an integer cannot start with 0"},
      {"{ y: i32 = x }", "'y' is i32, and f32 does not convert", "write i32(x)"},
      {"{ y: f32 = z }", "c64 does not convert", "real(...)"},
      {"{ y = n ? 1 : 2 }", "a condition must be bool", "n != 0"},
      {"{ y = z < z }", "'<' does not take complex values"},
      {"{ y = x ^ 2 }", "'^' takes integers", "'**'"},
      {"{ y = ~(x > 0) }", "'~' does not take a bool", "'not'"},
      {"{ y = bitcast(x, u8) }", "f32 has 32 bits and u8 has 8"},
      {"{ y = max(x) }", "'max' takes 2 arguments or more", "max[i](x[i])"},
      {"{ y = x[alpha] }", "a subscript must be an integer", "i64(alpha)"},
  });
}

TEST(Errors, RangesAndBounds) {
  expect_errors({
      {"{ y[i] = x[i] + m[i, 0] }", "the index 'i' runs over M on axis 0 of 'm', but over N",
       "'require N == M'"},
      {"{ y[i] = x[i % N] }", "the range of the index 'i' does not follow", "'i in 0..N'"},
      {"{ y[i] = x[i] - x[i - 1] }", "the subscript i - 1 is outside axis 0 of 'x' when i = 0"},
      {"{ y[p] = sum[r](x[p - r] * m[r, 0]) }", "when p = 0"},
      {"{ y[i in 0..N] = x[i + 1] }", "whose extent is N: with N = 1, i = 0, it is 1"},
      {"{ y[i in 0..N] = i > 0 ? x[i + 1] : 0 }", "with N = 2, i = 1, it is 2"},
      {"{ y[i in 0..N] = sum[j in 0..i](x[j + 2]) }", "the subscript j + 2 is outside"},
      {"{ y = x[-1] }", "is outside axis 0 of 'x'", "write N - 1"},
      {"{ y[h, d] = x[(h, d in 0..4)] }", "N is not known to be a multiple of 4", "'require N % 4 == 0'"},
      {"{ y[h in 0..2, d in 0..4] = x[(h, d)] }", "this group covers 8 cells"},
      {"{ y[i in 1..N] = x[i] }", "its range must start at 0"},
      {"{ y[i in 0..n[0]] = x[i] }", "its range must end at a size"},
      {"{ y[i] = m[i] }", "'m' has 2 axes, but is given 1 subscript"},
      {"{ y = m + x }", "must have equal shapes, but these are [M, N] and [N]"},
      {"{ require alpha > 0; y = x }", "conditions on sizes alone"},
      {"{ require N < 0; y = x }", "'f' requires N < 0, and no sizes can meet that"},
      {"(x: f32[N * M]) {}", "the size 'N' does not follow from the arguments' shapes"},
  });
}

TEST(Errors, Statements) {
  expect_errors({
      {"{ y[n[i]] += 1 }", "'y' is not defined yet", "first define all of it"},
      {"{ y[i, i] = x[i] }", "cannot have the index 'i' twice"},
      {"{ y = x; x += 1 }", "'x' is an input", "'inout'"},
      {"{ y = x; y = m }", "in the shape [N], but has the shape [M, N]"},
      {"{ y = x; y[i // 2] = x[i] }", "do not determine the index 'i'"},
      {"{ y = m; y[i, :] = 0 }", "a slice's other subscripts cannot use an index"},
      {"{ y = x; y: f16 = x }", "an update, which takes no type"},
      {"{ @virtual y = x }", "cannot be '@virtual'"},
      {"{ @stored t = x; @virtual t += 1; y = t }", "cannot be both '@virtual' and '@stored'"},
      {"{ @stord y = x }", "unknown attribute '@stord'", "did you mean 'stored'?"},
      {"{ @max_kernels(1) y = x }", "goes before an export"},
      {"{ scan t { y[t] = (y[t + 1] ?? 0) + x[t] } }", "'y[t + 1]' is not provably an earlier step"},
      {"{ scan t { y[t] = sum[k](y[k]) + x[t] } }", "'y[k]' is not provably an earlier step"},
      {"{ scan t { y[t] = (y * 2)[t - 1] + x[t] } }", "can only be read cell by cell"},
      {"{ scan t { y[t] = (y[t - 1] ?? 0) + q } }", "unknown name 'q'"},
      {"{ scan t { c = x[t] } }", "needs the index 't'"},
      {"{ repeat t in 0..2 { y = x } }", "first defined inside a repeat"},
      {"{ repeat t in 0..2 { g = x }; y = g }", "'g' lives for one round"},
      {"{ y = einsum(\"ij,j->k\", m, x) }", "the label 'k' is in the result, but in no operand"},
      {"{ y = einsum(\"ij,i\", m, x) }", "the label 'i' has the extent N here, but M before"},
      {"{ y[*p, *q] = m[*p, *q] }", "the length of the pack 'p' does not follow"},
      {"{ y[*reorder_new_to_old(i, [0, 0])] = m[*i] }", "no permutation: it has 0 twice"},
  });
}

TEST(Errors, Calls) {
  const std::string head =
      "def g(a: T[K], b: T[K], by: f32 = 1) -> (c) { c = a }\n"
      "def bump(inout p: f32[K], inout q: f32[K]) -> (r) { r = p }\n"
      "(x: f32[N], w: f32[M], h: f16[N]) -> (y) ";
  expect_errors({
      {head + "{ y = g(x, w) }", "has the shape [K], here [N], but the argument has [M]", "'require N == M'"},
      {head + "{ y = g(x, h) }", "has the element type T, here f32, but the argument has f16",
       "write f32(h)"},
      {head + "{ y = g(x, 1) }", "has 1 axis, but is given an untyped integer"},
      {head + "{ y = g(x) }", "lacks the argument 'b'"},
      {head + "{ y = g(x, x, bi = 2) }", "has no parameter 'bi'"},
      {head + "{ y = g(x, x, a = x) }", "the argument 'a' is given twice"},
      {head + "{ y, v = g(x, x) }", "has 1 result, but the left side has 2 names"},
      {head + "{ y = x; g(x, x) }", "the result of 'g' is not used"},
      {head + "{ y[i] = g(x, x, x[i])[i] }", "cannot depend on the index 'i'"},
      {head + "{ y = x; _ = bump(y, x) }", "'x' cannot be updated"},
      {head + "{ y = x; _ = bump(y, y) }", "'y' is passed as two inout arguments"},
      {head + "{ y = x; v = x; y = bump(y, v) + 1 }", "its call cannot be part of an expression"},
      {"(x: T[N]) {}", "an export needs concrete element types and ranks"},
      {"export def f(x) = x", "a function of scalars cannot be exported"},
      {"from \"special.h\" import erfcx", "C++ headers cannot be imported here"},
      {"export def g = grad(f, x)", "unknown function 'f'"},
  });
}

TEST(Errors, Limits) {
  std::string doubling = "def g0(x: f32) -> (y) { y = x }\n";
  std::string chain = "def g0(x) = x\n";
  std::string constants = "const K0 = 1\n";
  for (int k = 1; k <= 300; ++k) {
    const std::string def = "def g" + std::to_string(k);
    const std::string last = "g" + std::to_string(k - 1);
    if (k <= 17) doubling += def + "(x: f32) -> (y) { y = " + last + "(" + last + "(x)) }\n";
    chain += def + "(x) = " + last + "(x)\n";
    constants += "const K" + std::to_string(k) + " = K" + std::to_string(k - 1) + "\n";
  }
  expect_errors({
      {doubling + "(x: f32) -> (y) { y = g17(x) }", "more than the limit of 100,000 statements"},
      {constants + "() -> (y) { y = K300 }", "constants and calls are nested more than 256 levels deep"},
      {chain + "(x: f32) -> (y) { y = g300(x) }", "calls are nested more than 256 levels deep"},
      {"(x: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]) -> (y) { y[*a, *b] = x[*a] * x[*b] }",
       "rank 18, and the limit is 16"},
  });
}

TEST(Modules, AreFoundBesideTheFileInFoldersAndInTheLibrary) {
  const std::string folder = testing::TempDir() + "/";
  std::ofstream(folder + "one.tdsl") << "import std.math\ndef g(x) = math.TWO * x";
  std::ofstream(folder + "ping.tdsl") << "import pong";
  std::ofstream(folder + "pong.tdsl") << "import ping";
  const CheckOptions options{{folder}, [](std::string_view name) {
                               return name == "std.math" ? std::optional<std::string_view>("const TWO = 2")
                                                         : std::nullopt;
                             }};
  EXPECT_EQ(checked("import one\n(x: f32) -> (y) { y = one.g(x) }", options).files_read,
            (std::vector<std::string>{"t.tdsl", folder + "one.tdsl"}));
  EXPECT_PRED2(holds, errors_in("import ping", options), "pong.tdsl:1:8: error: this import makes a cycle");
  EXPECT_PRED2(holds, errors_in("import two", options), "cannot find the module 'two'");
  EXPECT_PRED2(holds, errors_in("import std.mat", options), "the standard library has no module 'std.mat'");
  EXPECT_PRED2(holds, errors_in("from std.math import TOW", options), "did you mean 'TWO'?");
}

TEST(Entry, OnlyTheNamedExportIsChecked) {
  const std::string source = "export def good(x: f32) -> (y) { y = x }\nexport def bad() -> (y) { y = q }";
  EXPECT_EQ(checked(source, {.entry = "good"}).exports.size(), 1);
  EXPECT_PRED2(holds, errors_in(source, {.entry = "god"}),
               "there is no export 'god'; the exports are good, bad");
}

TEST(Warnings, ALargeProductOfF32WithAHalfShowsTheCast) {
  const auto warnings = [](const std::string& body) {
    return checked("(a: f32[M, K], b: bf16[K, N], v: f32[K], s: f32[3, K]) -> (c) { " + body + " }").warnings;
  };
  EXPECT_PRED2(holds, warnings("c[i, j] = sum[k](a[i, k] * b[k, j])"), "cast the f32 operand: bf16(a[...])");
  EXPECT_PRED2(holds, warnings("c = einsum(\"ik,kj\", a, b)"), "warning: this product of f32 with bf16");
  EXPECT_EQ(warnings("c[i, j] = sum[k](bf16(a[i, k]) * b[k, j] * v[k])"), "");
  EXPECT_EQ(warnings("c[j] = sum[k](v[k] * b[k, j])"), "");
  EXPECT_EQ(warnings("c[i, j] = sum[k](s[i, k] * b[k, j])"), "");
}

}  // namespace
}  // namespace tdslc::check
