#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compiler/tensor/print.h"
#include "compiler/tensor/scalar.h"
#include "compiler/tensor/traverse.h"
#include "compiler/tensor/verify.h"

namespace tdslc::tensor {
namespace {

using sym::Expr;

class TensorTest : public testing::Test {
 protected:
  TensorTest() {
    function.name = "f";
    function.parameters.push_back({.name = "x", .tensor = function.add({"x", Type::F32, {N}})});
    function.bindings.push_back({.size = N});
  }

  Value x(Expr at) const { return function.read(0, {at}); }
  static Value f32(double value) { return number(Type::F32, value); }
  std::string text(Value value) const { return to_string(value, function); }

  Value sum(Expr over, Value term) const {
    return state(
        reduce({builtin_reducer(Reducer::Kind::Sum, Type::F32), {{over, index(0), index(N)}}, {term}}), 0);
  }

  void define_result(Value value) {
    const TensorId y = function.add({"y", value.type(), {N}});
    function.body.emplace_back(Definition{y, {i}, value, {}});
    function.results.push_back({"y", y});
  }

  const Expr N = Expr::new_size("N"), i = Expr::new_index("i"), k = Expr::new_index("k");
  Function function;
};

TEST_F(TensorTest, FoldsOnlyWhatIsExact) {
  EXPECT_EQ(apply(Op::Mul, {x(i), f32(1)}), x(i));
  EXPECT_EQ(apply(Op::Sub, {x(i), f32(0)}), x(i));
  EXPECT_EQ(apply(Op::Add, {x(i), f32(0)}).op(), Op::Add);
  EXPECT_EQ(apply(Op::Mul, {x(i), f32(0)}).op(), Op::Mul);
  EXPECT_EQ(apply(Op::Equal, {x(i), x(i)}).op(), Op::Equal);
  EXPECT_EQ(negated(apply(Op::Less, {x(i), f32(0)})).op(), Op::Not);
  EXPECT_EQ(cast(Type::F32, cast(Type::F64, x(i))), x(i));
  EXPECT_EQ(cast(Type::F32, cast(Type::BF16, x(i))).op(), Op::Cast);
  EXPECT_EQ(apply(Op::Div, {f32(1), f32(3)}), f32(1.0F / 3));
  EXPECT_EQ(apply(Op::Less, {index(i), index(i + 1)}), boolean(true));
  EXPECT_EQ(guarded(sum(k, x(k)), boolean(false)), f32(0));
}

TEST_F(TensorTest, IndexArithmeticThatMayWrapIsNotSymbolic) {
  EXPECT_EQ(apply(Op::Mul, {index(i), index(N)}), index(i * N));
  EXPECT_EQ(apply(Op::Mul, {index(i), index(int64_t{3} << 60)}).op(), Op::Mul);
  EXPECT_EQ(apply(Op::Add, {index(std::numeric_limits<int64_t>::max()), index(1)}),
            index(std::numeric_limits<int64_t>::min()));
}

TEST_F(TensorTest, BuildersCheckTypes) {
  EXPECT_THROW(apply(Op::Add, {x(i), index(i)}), InternalError);
  EXPECT_THROW(apply(Op::Neg, {cast(Type::F16, x(i))}), InternalError);
  EXPECT_THROW(apply(Op::Div, {index(i), index(N)}), InternalError);
}

TEST_F(TensorTest, SubstitutionRespectsScopes) {
  const Value product = sum(k, apply(Op::Mul, {x(i), x(k)}));
  EXPECT_EQ(substitute(product, sym::Substitution{{k, 0}}), product);
  EXPECT_EQ(text(substitute(product, sym::Substitution{{i, k}})), "sum[k_1 in 0..N](x[k] * x[k_1])");
  EXPECT_EQ(text(substitute(x(2 * i + k - 1), std::map<Expr, Value>{{i, cast(Type::I64, x(0))}})),
            "x[i64(x[0]) * 2 + (k - 1)]");
}

TEST_F(TensorTest, GuardsReachEveryReadWithoutCapture) {
  const Value guard = apply(Op::Less, {index(k), index(N)});
  const Value result = guarded(sum(k, x(k)), guard);
  EXPECT_EQ(result[0].guard(), guard);
  EXPECT_EQ(reads_in(result).at(0).guard(), guard);
  EXPECT_EQ(text(result), "k < N ? sum[k_1 in 0..N](x[k_1]) : f32(0.0)");
}

TEST_F(TensorTest, DecidesConditions) {
  sym::Facts facts;
  assume(facts, both(apply(Op::NotEqual, {index(i), index(0)}), in_range(index(i), N)));
  EXPECT_EQ(decide(facts, in_range(index(i - 1), N)), true);
  EXPECT_EQ(decide(facts, in_range(index(i + N), N)), false);
  EXPECT_EQ(decide(facts, in_range(index(i + 1), N)), std::nullopt);
}

TEST_F(TensorTest, DeepSharedGraphsStayLinear) {
  Value value = x(i);
  for (int step = 0; step < 50'000; ++step) value = apply(Op::Mul, {value, apply(Op::Sin, {value})});
  EXPECT_EQ(postorder(substitute(value, sym::Substitution{{i, k}})).size(), 100'003U);
  define_result(value);
  verify(function);
  EXPECT_LT(to_tdsl(function).size(), 10'000'000U);
}

TEST_F(TensorTest, PrintsAFunction) {
  const Value inside = in_range(index(i - 1), N);
  define_result(apply(Op::Div, {select(inside, guarded(x(i - 1), inside), f32(-1)), sum(k, x(k))}));
  EXPECT_EQ(to_tdsl(function),
            "export def f(x: f32[N]) -> (y: f32[N]) {\n"
            "  y[i in 0..N] = (0 <= i - 1 and i - 1 < N ? x[i - 1] : -1.0) / sum[k in 0..N](x[k])\n"
            "}\n");
}

TEST_F(TensorTest, VerifierNamesTheFault) {
  define_result(x(k));
  try {
    verify(function);
    FAIL() << "an unbound index passed";
  } catch (const InternalError& error) {
    EXPECT_NE(std::string(error.what()).find("an index is not bound: k"), std::string::npos) << error.what();
  }
}

TEST(ScalarTest, CastsRoundOnceAndSaturate) {
  EXPECT_EQ(convert(Type::BF16, Type::F64, {0, 1 + 0x1p-8 + 0x1p-40}).real, 1 + 0x1p-7);
  EXPECT_EQ(convert(Type::F32, Type::I64, {(int64_t{1} << 60) + (int64_t{1} << 36) + 1}).real,
            0x1p60 + 0x1p37);
  EXPECT_EQ(convert(Type::F16, Type::F64, {0, 65519}).real, 65504);
  EXPECT_EQ(convert(Type::F16, Type::F64, {0, 65520}).real, INFINITY);
  EXPECT_EQ(convert(Type::I8, Type::F32, {0, -1e9}).integer, -128);
  EXPECT_EQ(convert(Type::U64, Type::F32, {0, INFINITY}).integer, -1);
  EXPECT_EQ(convert(Type::I32, Type::F32, {0, NAN}).integer, 0);
}

TEST(ScalarTest, EveryHalfKeepsItsBits) {
  for (const Type type : {Type::F16, Type::BF16}) {
    for (uint64_t bits = 0; bits < 0x10000; ++bits) ASSERT_EQ(to_bits(type, from_bits(type, bits)), bits);
  }
  EXPECT_EQ(from_bits(Type::F16, 0xc100).real, -2.5);
}

TEST(ScalarTest, IntegersFollowTheLanguage) {
  EXPECT_EQ(compute(Op::FloorDiv, Type::I32, {-7}, {2}).integer, -4);
  EXPECT_EQ(compute(Op::Mod, Type::I32, {7}, {-2}).integer, -1);
  EXPECT_EQ(compute(Op::Mod, Type::U64, {-1}, {0}).integer, 0);
  EXPECT_EQ(compute(Op::FloorDiv, Type::I32, {INT32_MIN}, {-1}).integer, INT32_MIN);
  EXPECT_EQ(compute(Op::ShiftRight, Type::I32, {-8}, {40}).integer, -1);
  EXPECT_EQ(compute(Op::ShiftLeft, Type::U32, {1}, {32}).integer, 0);
  EXPECT_EQ(compute(Op::Clz, Type::I8, {1}).integer, 7);
  EXPECT_EQ(compute(Op::Popcount, Type::I16, {-1}).integer, 16);
}

}  // namespace
}  // namespace tdslc::tensor
