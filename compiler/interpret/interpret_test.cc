#include "compiler/interpret/interpret.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "compiler/interpret/scalar.h"
#include "compiler/tensor/verify.h"

namespace tdslc::interpret {
namespace {

using sym::Expr;
using tensor::apply;
using tensor::index;
using tensor::Op;
using tensor::TensorId;
using tensor::Value;
using testing::ElementsAre;
using testing::HasSubstr;
using Kind = tensor::Reducer::Kind;

// A function of `x: f32[N]`, with one result.
class InterpretTest : public testing::Test {
 protected:
  InterpretTest() {
    function.parameters.push_back({.name = "x", .tensor = function.add({"x", Type::F32, {N}})});
    function.bindings.push_back({.size = N});
  }

  Value x(Expr at) const { return function.read(0, {at}); }
  static Value f32(double value) { return tensor::number(Type::F32, value); }

  TensorId define(Value value) {
    const TensorId tensor = function.add({"y", value.type(), {N}});
    function.body.emplace_back(tensor::Definition{tensor, {i}, value, {}});
    return tensor;
  }

  Value reduction(Kind kind, Expr end, std::vector<Value> terms, int number = 0) const {
    return state(
        tensor::reduce({builtin_reducer(kind, Type::F32), {{k, index(0), index(end)}}, std::move(terms)}),
        number);
  }

  std::vector<double> result(TensorId tensor, const std::vector<double>& input) {
    function.results = {{"y", tensor}};
    verify(function);
    Array array = zeros(Type::F32, {std::ssize(input)});
    for (int64_t n = 0; n < std::ssize(input); ++n) set(array, n, {0, input[n]});
    const Array output = converted(run(function, {{"x", array}}).at("y"), Type::F64);
    std::vector<double> values;
    for (int64_t n = 0; n < element_count(output); ++n) values.push_back(get(output, n).real);
    return values;
  }

  std::string refusal(TensorId tensor, const std::vector<double>& input) {
    try {
      result(tensor, input);
    } catch (const UserError& error) {
      return error.what();
    }
    return "not refused";
  }

  const Expr N = Expr::new_size("N"), i = Expr::new_index("i"), k = Expr::new_index("k");
  tensor::Function function;
};

TEST_F(InterpretTest, SumsKeepExtraPrecision) {
  EXPECT_THAT(result(define(reduction(Kind::Sum, i + 1, {x(k)})), {0x1p24, 1, 1, -0x1p24}),
              ElementsAre(0x1p24, 0x1p24, 0x1p24 + 2, 2));
}

TEST_F(InterpretTest, ArgmaxTakesTheFirstNanOrTie) {
  EXPECT_THAT(result(define(reduction(Kind::ArgMax, i, {x(k), index(k)}, 1)), {-INFINITY, 3, 3, NAN, NAN, 9}),
              ElementsAre(-1, 0, 1, 1, 3, 3));
}

TEST_F(InterpretTest, ScansRunInTheirDirection) {
  const TensorId y = function.add({"y", Type::F32, {N}});
  const Value later = tensor::read(y, Type::F32, {index(i + 1)}, tensor::in_range(index(i + 1), N));
  function.body.emplace_back(tensor::Scan{{{i, N, true}}, {{y, {i}, apply(Op::Add, {later, x(i)}), {}}}, {}});
  EXPECT_THAT(result(y, {1, 2, 4}), ElementsAre(7, 6, 4));
}

TEST_F(InterpretTest, RepeatsCarryTheirState) {
  const TensorId current = function.add({"u", Type::F32, {N}});
  const TensorId next = function.add({"u", Type::F32, {N}});
  const TensorId last = function.add({"u", Type::F32, {N}});
  const Value step =
      apply(Op::Add, {apply(Op::Mul, {function.read(current, {i}), x(i)}), cast(Type::F32, index(k))});
  function.body.emplace_back(tensor::Repeat{{k, index(0), index(9)},
                                            apply(Op::Less, {function.read(current, {0}), f32(9)}),
                                            {{0, current, next, last}},
                                            {tensor::Definition{next, {i}, step, {}}},
                                            {}});
  EXPECT_THAT(result(last, {2, 1}), ElementsAre(9, 2));
}

TEST_F(InterpretTest, UpdatesCountDuplicatesAndCheckSubscripts) {
  function.sites.push_back({{{}, "y[i64(x[i])] += 1"}, "y", 0, N});
  const TensorId zero = define(f32(0));
  const TensorId y = function.add({"y", Type::F32, {N}});
  const Value bin = cast(Type::I64, x(i));
  const Value inside = in_range(bin, N);
  function.body.emplace_back(tensor::Update{y,
                                            zero,
                                            {{i, index(0), index(N)}},
                                            {bin},
                                            f32(1),
                                            checked(inside, inside, bin, 0),
                                            tensor::Update::Combine::Add});
  EXPECT_THAT(result(y, {2, 0, 2}), ElementsAre(1, 0, 2));
  EXPECT_THAT(
      refusal(y, {0, -7}),
      HasSubstr("subscript -7 is out of range for axis 0 of `y`, whose extent is 2, in `y[i64(x[i])] += 1`"));
  EXPECT_THAT(result(zero, {0, -7}), ElementsAre(0, 0));  // the update reaches no result
}

TEST_F(InterpretTest, EntryChecksNameTheValue) {
  function.requirements.push_back({apply(Op::Less, {index(2), index(N)}), "N must be above 2", {}});
  EXPECT_THAT(refusal(0, {1, 2}), HasSubstr("N must be above 2 (N = 2)"));
  function.tensors[0].shape = {2 * N};
  function.bindings[0].scale = 2;
  EXPECT_THAT(refusal(0, {1, 2, 3}),
              HasSubstr("axis 0 of `x` has extent 3, which is not 2 * N for any size N"));
}

TEST(RandomTest, MatchesThePublishedVectors) {
  EXPECT_THAT(philox({0, 0}, {0, 0, 0, 0}), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox({~0U, ~0U}, {~0U, ~0U, ~0U, ~0U}),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox({0xa4093822, 0x299f31d0}, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(RandomTest, PacksCountersAsTheManualSays) {
  const std::vector<Scalar> operands = {
      {0x299f31d0a4093822}, {0x03707344}, {0x13198a2e}, {0x85a308d3}, {int64_t{0x243f6a88} * 4 + 1}};
  EXPECT_EQ(evaluate(Op::RandomBits, Type::U32, Type::I64, operands).integer, 0x94fdcceb);
  EXPECT_EQ(evaluate(Op::Uniform, Type::F32, Type::I64, operands).real, 0x94fdcc * 0x1p-24);
  EXPECT_NEAR(evaluate(Op::Normal, Type::F32, Type::I64, operands).real,
              std::sqrt(-2 * std::log(0xd16cff * 0x1p-24)) * std::sin(2 * M_PI * 0x94fdcc * 0x1p-24), 1e-7);
}

}  // namespace
}  // namespace tdslc::interpret
