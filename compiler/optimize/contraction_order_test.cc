#include "compiler/optimize/contraction_order.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <map>
#include <random>

#include "compiler/check/check.h"
#include "compiler/interpret/interpret.h"
#include "compiler/interpret/sizes.h"
#include "compiler/optimize/contraction_path.h"
#include "compiler/optimize/passes.h"
#include "compiler/tensor/traverse.h"
#include "compiler/tensor/verify.h"

namespace tdslc::optimize {
namespace {

using tensor::Op;
using tensor::Value;
using testing::ElementsAre;

class OrderContractions : public testing::Test {
 protected:
  void order(const std::string& source) {
    written_ = ordered_ = check::check_text("f.tdsl", source, {}).exports.at(0);
    order_contractions(ordered_);
    tensor::verify(ordered_);
    remove_dead_code(ordered_);
  }

  // Small integers, on which every order is exact. Sizes are 2, 3, 4, 2, ... unless given.
  interpret::Arrays arguments(const std::map<std::string, int64_t>& given = {}) const {
    interpret::Sizes sizes;
    for (const sym::Expr size : written_.sizes()) {
      const int64_t usual = 2 + std::ssize(sizes) % 3;
      sizes[size] = given.contains(size.name()) ? given.at(size.name()) : usual;
    }
    std::minstd_rand random;
    interpret::Arrays arrays;
    for (const tensor::Parameter& parameter : written_.parameters) {
      const tensor::Tensor& tensor = written_.tensors[parameter.tensor];
      interpret::Array array = interpret::zeros(tensor.type, interpret::shape_of(tensor, sizes));
      for (int64_t i = 0; i < interpret::element_count(array); ++i) {
        interpret::set(array, i,
                       tensor::convert(array.type, Type::I64, {static_cast<int64_t>(random() % 3) + 1}));
      }
      arrays[parameter.name] = std::move(array);
    }
    return arrays;
  }

  void expect_same(const interpret::Arrays& arrays) const {
    const interpret::Arrays got = interpret::run(ordered_, arrays);
    for (const auto& [name, want] : interpret::run(written_, arrays))
      EXPECT_EQ(got.at(name).bytes, want.bytes) << name;
  }

  // For each sum, the number of indices that its term uses.
  std::vector<size_t> depths() const {
    std::vector<size_t> counts;
    for (const tensor::Statement& statement : ordered_.body) {
      for (const Value node : tensor::postorder(tensor::values_of(statement))) {
        if (node.op() == Op::Reduce) counts.push_back(node.reduction().terms[0].free_indices().size());
      }
    }
    return counts;
  }

  tensor::Function written_, ordered_;
};

TEST_F(OrderContractions, SplitsAChainOfMatrices) {
  order(R"(export def f(a: f64[A, B], b: f64[B, C], c: f64[C, D], d: f64[D, E]) -> (y) {
    y[i, n] = sum[j, k, l](c[k, l] * a[i, j] * d[l, n] * b[j, k])
  })");
  EXPECT_THAT(depths(), ElementsAre(3, 3, 3));
  expect_same(arguments());
}

TEST_F(OrderContractions, EachStepOfATransformIsAPlainProduct) {
  order(R"(export def f(t: f64[P, Q, R], a: f64[P, I], b: f64[Q, J], c: f64[R, K]) -> (y) {
    y[i, j, k] = sum[p, q, r](t[p, q, r] * a[p, i] * b[q, j] * c[r, k])
  })");
  std::vector<std::string> layouts;
  for (const tensor::Statement& statement : ordered_.body) {
    layouts.emplace_back();
    for (const sym::Expr index : std::get<tensor::Definition>(statement).indices)
      layouts.back() += index.name();
  }
  EXPECT_THAT(layouts, ElementsAre("qri", "rij", "ijk"));
  expect_same(arguments());
}

TEST_F(OrderContractions, LeavesAScaledProductAndTinySumsWhole) {
  order(R"(export def f(a: f32[M, K], s: f32[K], b: f32[K, N], r: f32[M, 3, 3]) -> (y, z) {
    y[i, j] = sum[k](a[i, k] * s[k] * b[k, j])
    z[n, i, j] = sum[p, q](r[n, i, p] * r[n, p, q] * r[n, j, q])
  })");
  EXPECT_THAT(depths(), ElementsAre(3, 5));
  expect_same(arguments());
}

TEST_F(OrderContractions, ReordersAcrossStatementsOnlyWhatIsLinearAndReadOnce) {
  const auto order_with = [&](const std::string& attribute, const std::string& term) {
    order(fmt::format(R"(export def f(a: f32[M, K], b: f32[K, N], v: f32[N]) -> (y) {{
      {} t[i, j] = sum[k](a[i, k] * b[k, j])
      y[i] = sum[j]({})
    }})",
                      attribute, term));
    expect_same(arguments());
    return depths();
  };
  EXPECT_THAT(order_with("", "t[i, j] * v[j]"), ElementsAre(2, 2));
  EXPECT_THAT(order_with("@stored", "t[i, j] * v[j]"), ElementsAre(3, 2));
  EXPECT_THAT(order_with("", "(t[i, j] + 1) * v[j]"), ElementsAre(3, 2));
  EXPECT_THAT(order_with("", "t[i, j] * t[i, j] * v[j]"), ElementsAre(3, 2));
}

TEST_F(OrderContractions, ReordersThroughTheScalesOfALocal) {
  for (const std::string local :
       {"sum[k](a[i, k] * b[k, j]) / 4 * s[j]", "sum[k](s[j] * a[i, k] * b[k, j])"}) {
    order(fmt::format(R"(export def f(a: f32[M, K], b: f32[K, N], s: f32[N], v: f32[N]) -> (y) {{
      t[i, j] = {}
      y[i] = sum[j](t[i, j] * v[j])
    }})",
                      local));
    EXPECT_THAT(depths(), ElementsAre(2, 2));
    expect_same(arguments());
    expect_same(arguments({{"K", 0}}));
  }
}

TEST_F(OrderContractions, ASumOfNothingIsZeroWhateverLeftIt) {
  order(R"(export def f(a: f32[M, K], b: f32[K, N], c: f32[N, P], g: f32[M]) -> (y, z) {
    y[i, l] = sum[k, j](a[i, k] * b[k, j] * c[j, l])
    z[i] = sum[k](g[i] * a[i, k] / 4)
  })");
  EXPECT_THAT(depths(), ElementsAre(3, 3, 2));
  expect_same(arguments());
  for (const std::string size : {"M", "K", "N"}) {
    interpret::Arrays arrays = arguments({{size, 0}});
    for (auto& [name, array] : arrays) {
      if (interpret::element_count(array) > 0)
        interpret::set(array, 0, {0, std::numeric_limits<double>::infinity()});
    }
    expect_same(arrays);
  }
}

TEST_F(OrderContractions, WhatLeavesAnEmptyLoopIsNotChecked) {
  order(R"(export def f(a: f32[M, K], x: f32[L], at: i64[M], b: f32[K, N], c: f32[N, P]) -> (y, z) {
    y[i] = sum[k](x[at[i] + 100] * a[i, k])
    z[i, l] = sum[k, j](x[at[i] + 100] * a[i, k] * b[k, j] * c[j, l])
  })");
  expect_same(arguments({{"K", 0}}));
  expect_same(arguments({{"L", 104}}));
}

TEST_F(OrderContractions, SumsPrivateIndicesFirstAndShiftsRanges) {
  order(R"(export def f(a: i32[M, K], b: i32[K, N]) -> (y) {
    y[i] = sum[k in 1..K, j in 2..N](a[i, k] * b[k, j])
  })");
  EXPECT_THAT(depths(), ElementsAre(2, 2));
  expect_same(arguments({{"K", 5}, {"N", 6}}));
  expect_same(arguments({{"N", 1}}));
}

TEST(FindPath, FindsTheBestOrderOfUnevenMatrices) {
  const ContractionPath path = find_path({{1000, 10, 1000, 10}, {0b0011, 0b0110, 0b1100}, 0b1001});
  EXPECT_EQ(path.cost, step_cost(1e5, 100) + step_cost(1e5, 1e4));
}

// Tries every sequence of pairs.
double least_cost(const Network& network, const std::vector<AxisSet>& open) {
  double least = open.size() == 1 ? 0 : std::numeric_limits<double>::infinity();
  for (size_t first = 0; first < open.size(); ++first) {
    for (size_t second = first + 1; second < open.size(); ++second) {
      std::vector<AxisSet> rest;
      AxisSet needed = network.result;
      for (size_t other = 0; other < open.size(); ++other) {
        if (other != first && other != second) needed |= rest.emplace_back(open[other]);
      }
      const AxisSet visited = open[first] | open[second];
      const AxisSet kept = rest.emplace_back(visited & needed);
      const double cost = step_cost(network.points(visited), kept == visited ? 0 : network.points(kept));
      least = std::min(least, cost + least_cost(network, rest));
    }
  }
  return least;
}

TEST(FindPath, IsAsCheapAsAnySequenceOfPairs) {
  constexpr size_t kOperands = 6;
  std::minstd_rand random;
  for (int trial = 0; trial < 40; ++trial) {
    Network network = {.operands = std::vector<AxisSet>(kOperands), .result = 0b11};
    for (int axis = 0; axis < 9; ++axis) {
      network.extents.push_back(2 << random() % 6);
      const size_t first = random() % kOperands;
      for (const size_t operand : {first, (first + 1 + random() % (kOperands - 1)) % kOperands})
        network.operands[operand] |= AxisSet{1} << axis;
    }
    EXPECT_DOUBLE_EQ(find_path(network).cost, least_cost(network, network.operands)) << trial;
  }
}

TEST(FindPath, MatchesTheMatrixChainRecurrenceOnTwelveOperands) {
  constexpr size_t kOperands = 12;
  std::minstd_rand random;
  for (int trial = 0; trial < 5; ++trial) {
    Network network = {.result = AxisSet{1} | AxisSet{1} << kOperands};
    for (size_t axis = 0; axis <= kOperands; ++axis) network.extents.push_back(16 << random() % 6);
    for (size_t link = 0; link < kOperands; ++link) network.operands.push_back(AxisSet{3} << link);
    const std::vector<double>& side = network.extents;
    std::map<std::pair<size_t, size_t>, double> best;  // by outer axes
    for (size_t length = 2; length <= kOperands; ++length) {
      for (size_t i = 0, j = length; j <= kOperands; ++i, ++j) {
        double least = std::numeric_limits<double>::infinity();
        for (size_t k = i + 1; k < j; ++k)
          least = std::min(
              least, best[{i, k}] + best[{k, j}] + step_cost(side[i] * side[k] * side[j], side[i] * side[j]));
        best[{i, j}] = least;
      }
    }
    EXPECT_DOUBLE_EQ(find_path(network).cost, best.at({0, kOperands})) << trial;
  }
}

TEST(FindPath, PassesAVectorAlongALongChain) {
  Network network = {std::vector<double>(30, 100), {1}, AxisSet{1} << 29};
  for (int link = 0; link < 29; ++link) network.operands.push_back(AxisSet{3} << link);
  EXPECT_EQ(find_path(network).cost, 29 * step_cost(1e4, 100));
}

}  // namespace
}  // namespace tdslc::optimize
