#include <gtest/gtest.h>

#include "compiler/emit/expression.h"
#include "compiler/emit/names.h"

namespace tdslc::emit {
namespace {

using tensor::Op;

TEST(Names, PlainOnesStayAndOthersBecomeSafe) {
  EXPECT_EQ(cpp_name("dense_2"), "dense_2");
  EXPECT_EQ(cpp_name("N"), "N");
  EXPECT_EQ(cpp_name("class"), "class_");
  EXPECT_EQ(cpp_name("EOF"), "EOF_");
  EXPECT_EQ(cpp_name("__global__"), "v_global_");
  EXPECT_EQ(cpp_name("σ"), "ucf83");
}

TEST(Names, FreshOnesDiffer) {
  Names names;
  std::set<std::string> seen;
  for (const char* wanted : {"x", "x", "x2", "x", "x2", "class", "class_", "N", "N", "N2"}) {
    EXPECT_TRUE(seen.insert(names.fresh(wanted)).second) << wanted;
  }
}

TEST(Names, TextStaysText) {
  EXPECT_EQ(string_literal("a\"b\\\n\xc3\xa9"
                           "1?\?/"),
            R"("a\"b\\\012\303\2511?\?/")");
  EXPECT_EQ(comment("ends in \\\n*/ int x;\r"), "// ends in \\ .\n// */ int x;\n");
}

TEST(Expressions, DivideAsCppDoesOnlyWhereThatRoundsDown) {
  Scope scope;
  const sym::Expr i = sym::Expr::new_index("i");
  const sym::Expr k = sym::Expr::new_index("k");
  const sym::Expr n = sym::Expr::new_size("N");
  scope.bind(i, true);
  scope.bind(k);
  scope.bind(n);
  EXPECT_EQ(scope(sym::floordiv(i, 4)), "i / 4");
  EXPECT_EQ(scope(sym::floordiv(i, 4) * n), "N * (i / 4)");
  EXPECT_EQ(scope(sym::floordiv(k, 4)), "tdsl::floordiv(k, int64_t{4})");
  EXPECT_EQ(scope(sym::mod(i, n)), "tdsl::mod(i, N)");
}

TEST(Expressions, KeepTheOrderOfFloatOperations) {
  Scope scope;
  const tensor::Value a = tensor::variable(Type::F32, 0);
  const tensor::Value b = tensor::variable(Type::F32, 1);
  scope.bind(a, "a", false);
  scope.bind(b, "b", false);
  const tensor::Value sum = tensor::apply(Op::Add, {a, b});
  EXPECT_EQ(scope(tensor::apply(Op::Sub, {sum, sum})), "a + b - (a + b)");
  EXPECT_EQ(scope(tensor::apply(Op::Mul, {sum, tensor::number(Type::F32, 0.1)})), "(a + b) * 0.1f");
}

}  // namespace
}  // namespace tdslc::emit
