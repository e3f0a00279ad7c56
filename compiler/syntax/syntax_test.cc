#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "compiler/syntax/parse.h"
#include "compiler/syntax/print.h"

namespace tdslc::syntax {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

File parsed(const std::string& text) {
  Diagnostics diagnostics;
  std::optional<File> file = parse("t.tdsl", text, diagnostics);
  diagnostics.throw_errors();
  return std::move(file).value();
}

std::string errors_in(const std::string& text) {
  Diagnostics diagnostics;
  parse("t.tdsl", text, diagnostics);
  return diagnostics.render(Severity::Error);
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int k = 0; k < count; ++k) all += text;
  return all;
}

void expect_errors(const Cases& cases) {
  for (const auto& [text, wanted] : cases) {
    const std::string errors = errors_in(text);
    EXPECT_NE(errors.find(wanted), std::string::npos) << text.substr(0, 200) << "\nwanted: " << wanted << "\n"
                                                      << errors;
  }
}

TEST(Syntax, OnlyNeededParenthesesSurvive) {
  const Cases cases = {
      {"(a + (b * c))", "a + b * c"},
      {"(a - b) - c", "(a - b) - c"},
      {"a - (b - c)", "a - (b - c)"},
      {"-(x ** 2)", "-x ** 2"},
      {"(-x) ** (-2)", "(-x) ** -2"},
      {"a ** (b ** c)", "a ** b ** c"},
      {"(a | (b ^ (c & (d << 1)))) == 0", "a | b ^ c & d << 1 == 0"},
      {"((not (a < b)) and c) or d", "not a < b and c or d"},
      {"a ? b : (c ? d : e)", "a ? b : c ? d : e"},
      {"(x[i] ?? -1) * 2", "(x[i] ?? -1) * 2"},
      {"sum[k in 1..4,*b,](x[(h,d in 0..2),:,*b],)", "sum[k in 1..4, *b](x[(h, d in 0..2), :, *b])"},
      {"nn.f(x,eps=1.e-3)[[1,.5][0]]", "nn.f(x, eps = 1.e-3)[[1, .5][0]]"},
  };
  for (const auto& [text, printed] : cases)
    EXPECT_EQ(to_string(*parsed("const c = " + text).definitions[0].value), printed);
}

TEST(Syntax, DumpsEveryKindOfItem) {
  const File file = parsed(R"(from std.nn import gelu
reducer r(a, b) from 0 = { m = a; m }
@max_kernels(1)
export def f(inout x: f32[N], s: f32 = 1)
    -> (y)
{
  scan reverse t { y[t]: f16 = 0 < t <= 2 }
  repeat k in 0..2 while true { @stored x max= s if on; g(x) }
})");
  EXPECT_EQ(dump(file), R"(import std.nn
  name gelu
reducer r
  parameter a
  parameter b
  from
    number 0
  assignment
    target
      name m
    name a
  name m
export function f
  attribute max_kernels
    number 1
  inout x: f32[N]
  parameter s: f32
    number 1
  result y
  scan
    reverse axis
      name t
    assignment
      target
        subscript
          name y
          name t
      type f16
      comparison < <=
        number 0
        name t
        number 2
  repeat
    axis
      range k
        number 0
        number 2
    condition
      bool true
    assignment max=
      attribute stored
      target
        name x
      name s
      condition
        name on
    call statement
      call
        name g
        name x
)");
}

TEST(Syntax, KeepsCommentsAndEachStatementsText) {
  const File file = parsed(
      "\xEF\xBB\xBF# far\r\n\r\n# α one\r\n#two\r\ndef f() {  # beside\r\n\tβ =\t1 + # why\r\n 2\r\n}");
  EXPECT_EQ(file.definitions[0].comment, "α one\ntwo");
  EXPECT_EQ(file.definitions[0].body[0].text, "β = 1 + 2");
  ASSERT_EQ(file.comments.size(), 5);
  EXPECT_EQ(file.comments[4].text, "# why");
  EXPECT_EQ(to_string(file.comments[4].location), "t.tdsl:6:10");
  EXPECT_FALSE(file.comments[4].is_alone);
}

TEST(Syntax, AFlatSumIsOneNode) {
  EXPECT_EQ(parsed("const c = 1" + repeated(" + 1 - 1", 10'000)).definitions[0].value->operands.size(),
            20'001);
}

TEST(Syntax, AnErrorShowsItsLineAndACaret) {
  EXPECT_EQ(errors_in("def f() {\n\tπ = 1\n\treverse = 2\n}"),
            "t.tdsl:3:2: error: 'reverse' is reserved, and cannot be a name\n"
            "    3 | \treverse = 2\n"
            "      | \t^~~~~~~\n"
            "      = help: choose another name\n");
}

TEST(Syntax, ErrorsAreInTheUsersWords) {
  expect_errors({
      {"def f() { y = x + }", "1:19: error: expected an expression after '+', found '}'"},
      {"def f() { y = (x + 1 }", "1:15: error: this '(' is never closed"},
      {"def f() { y = x[i) }", "expected ']', found ')'"},
      {"def f() { y = x) }", "this ')' closes nothing"},
      {"def f() { y = 1\n+ 2 }", "put '+' at its end"},
      {"def f() { return x }", "there is no 'return'"},
      {"def f() { return = 1 2 }", "expected the end of the statement, found '2'"},
      {"def f() { y = x[1:3] }", "':' takes a whole axis"},
      {"def f() { y = sum[i] x[i] }", "a reduction encloses its operand"},
      {"def f() { y = c ? 1 }", "expected ':' after '1'"},
      {"def f() { y = 2 * x[i] ?? 0 }", "write (x[i] ?? 0)"},
      {"def f() { y = a && b }", "write 'and'"},
      {"def f() { y = 2x }", "'2x' is not a number"},
      {"def f() { y sum= 2 }", "the updates are += -= *= max= min="},
      {"def f(x f32) {}", "a type follows a colon"},
      {"def f(in: f32) {}", "'in' is reserved"},
      {"def f(x: ) {}", "expected a type after ':'"},
      {"def f() -> f32 {}", "results have names"},
      {"// note", "a comment starts with '#'"},
      {"x = 3", "expected 'def', 'export def', 'const'"},
      {"const s = \"open", "this string is not closed"},
      {"const a =\xC2\xA0 1", "unexpected character U+00A0"},
      {"# one\rconst a = 1", "end lines with LF or CRLF"},
      {"const a = 1 # \xE9t\xE9", "1:15: error: the file is not valid UTF-8"},
      {"\xFF\xFE#", "the file is UTF-16"},
  });
}

TEST(Syntax, ReportsEachFaultyStatementOnce) {
  const std::string errors =
      errors_in("def f() {\n a = +\n * 2\n b = 1\n c = = 3\n}\ndef g(x) = { m = x; m * }\nconst = 2");
  std::string places;
  for (size_t at = errors.find("t.tdsl:"); at != std::string::npos; at = errors.find("t.tdsl:", at + 1))
    places += errors[at + 7];
  EXPECT_EQ(places, "2578") << errors;
}

TEST(Syntax, NamesItsLimits) {
  EXPECT_EQ(errors_in("const c = " + repeated("(", 256) + "1" + repeated(")", 256)), "");
  const std::string too_deep = "nested more than 256 levels deep";
  expect_errors({
      {"const c = " + repeated("(", 257) + "1" + repeated(")", 257), too_deep},
      {"const c = " + repeated("-", 20'000) + "1", too_deep},
      {"const c = " + repeated("a ? b : ", 300) + "1", too_deep},
      {"const c = x" + repeated("[0]", 300), too_deep},
      {std::string(kMostFileBytes + 1, ' '), "the limit of 4 MB"},
  });
}

}  // namespace
}  // namespace tdslc::syntax
