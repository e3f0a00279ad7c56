#include "compiler/optimize/orders.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <utility>

#include "compiler/optimize/contraction_order.h"
#include "compiler/optimize/contraction_path.h"
#include "compiler/optimize/cost.h"
#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {
namespace {

using tensor::Op;
using tensor::Value;

// Every order is planned whole, and users compile each sum that no other order has.
constexpr size_t kMostOrders = 4;
constexpr size_t kMostAddedSums = 6;
constexpr size_t kMostTensors = 400;

constexpr std::array<int64_t, 3> kTriedSizes = {8, 1024, 65536};
constexpr size_t kMostSamples = 81;
constexpr double kLeastGain = 4;        // at the sample where an order gains the most
constexpr double kLeastMeanGain = 1.1;  // geometric, over all samples

using Sample = std::map<sym::Expr, int64_t>;

double extent_at(const Sample& sample, sym::Expr extent) {
  const auto value_of = [&](sym::Expr size) {
    return sample.contains(size) ? sample.at(size) : static_cast<int64_t>(typical(size));
  };
  return std::max(1.0, static_cast<double>(sym::evaluate(extent, value_of)));
}

// Only bounds count: a sample stands for its neighbours, of which some meet any test of divisibility.
bool may_be_called_at(const tensor::Function& function, const Sample& sample) {
  const sym::Substitution sizes(sample.begin(), sample.end());
  for (const tensor::Requirement& requirement : function.requirements) {
    for (const Value test : tensor::flatten(requirement.condition, Op::And)) {
      if ((test.op() == Op::Less || test.op() == Op::LessEqual) && tensor::substitute(test, sizes).is(0))
        return false;
    }
  }
  return true;
}

// Every combination of the tried sizes, or a fixed draw of them.
std::vector<Sample> samples_of(const tensor::Function& function, const std::set<sym::Expr>& sizes) {
  const double combinations = std::pow(kTriedSizes.size(), sizes.size());
  const bool draws = combinations > kMostSamples;
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed,cert-msc51-cpp): output is reproducible
  std::vector<Sample> samples(draws ? kMostSamples : static_cast<size_t>(combinations));
  for (size_t number = 0; number < samples.size(); ++number) {
    for (size_t digits = number; const sym::Expr size : sizes) {
      samples[number][size] = kTriedSizes[(draws ? random() >> 8 : digits) % kTriedSizes.size()];
      digits /= kTriedSizes.size();
    }
  }
  std::erase_if(samples, [&](const Sample& sample) { return !may_be_called_at(function, sample); });
  return samples;
}

class SumLister {
 public:
  explicit SumLister(const tensor::Function& function) : function_(function) { add(function.body); }
  Order order() && { return std::move(order_); }

 private:
  void add(const Body& body) {
    for (const tensor::Statement& statement : body) {
      if (const auto* repeat = std::get_if<tensor::Repeat>(&statement)) add(repeat->body);
      const auto* definition = std::get_if<tensor::Definition>(&statement);
      if (definition == nullptr) continue;
      const tensor::Tensor& tensor = function_.tensors[definition->tensor];
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
        extents_[definition->indices[axis]] = tensor.shape[axis];
      std::vector<Value> sums = tensor::postorder(definition->value);
      std::erase_if(sums, [](Value node) { return node.op() != Op::Reduce; });
      for (const Value sum : sums) {
        for (const tensor::Range& range : sum.reduction().ranges) extents_[range.index] = length_of(range);
      }
      for (const Value sum : sums) {
        if (sum.reduction().reducer.kind == tensor::Reducer::Kind::Sum) add(tensor.name, sum);
      }
    }
  }

  void add(const std::string& name, Value node) {
    const tensor::Reduction& reduction = node.reduction();
    Order::Sum sum;
    std::vector<std::string> kept, summed, operands;
    for (const sym::Expr index : node.free_indices()) {
      if (!extents_.contains(index)) continue;  // a loop's round
      sum.cells.push_back(extents_.at(index));
      kept.push_back(index.name());
    }
    for (const tensor::Range& range : reduction.ranges) {
      sum.terms.push_back(extents_.at(range.index));
      summed.push_back(range.index.name());
    }
    for (const Value read : tensor::reads_in(reduction.terms[0]))
      operands.push_back(function_.tensors[read.id()].name);
    // Factors over the same indices, or over fewer, make one operand.
    const std::vector<Value> factors = tensor::flatten(reduction.terms[0], Op::Mul);
    std::set<std::vector<sym::Expr>> widest;
    for (const Value factor : factors) {
      const auto is_wider = [&](Value other) {
        return other.free_indices().size() > factor.free_indices().size() &&
               std::ranges::includes(other.free_indices(), factor.free_indices());
      };
      if (std::ranges::none_of(factors, is_wider))
        widest.emplace(factor.free_indices().begin(), factor.free_indices().end());
    }
    sum.multiplications = std::max(1, static_cast<int>(widest.size()) - 1);
    sum.text = fmt::format("{}[{}] = sum[{}]({})", name, fmt::join(kept, ", "), fmt::join(summed, ", "),
                           fmt::join(operands, ", "));
    order_.sums.push_back(std::move(sum));
  }

  static sym::Expr length_of(const tensor::Range& range) {
    const auto begin = range.begin.as_index();
    const auto end = range.end.as_index();
    return begin && end && !(*end - *begin).uses_indices() ? *end - *begin
                                                           : static_cast<int64_t>(typical(range));
  }

  const tensor::Function& function_;
  std::map<sym::Expr, sym::Expr> extents_;  // by index
  Order order_;
};

Order order_of(tensor::Function& function) {
  remove_dead_code(function);
  return SumLister(function).order();
}

struct Candidate {
  OrderedFunction ordered;
  std::vector<double> costs;  // by sample
};

std::vector<double> costs_of(const Order& order, const std::vector<Sample>& samples) {
  const std::vector<std::vector<sym::Expr>> work = order.work();
  std::vector<double> costs;
  for (const Sample& sample : samples) {
    double& cost = costs.emplace_back();
    for (const std::vector<sym::Expr>& factors : work) {
      cost += std::accumulate(factors.begin(), factors.end(), 1.0, [&](double product, sym::Expr extent) {
        return product * extent_at(sample, extent);
      });
    }
  }
  return costs;
}

// The logarithm of the mean gain, or 0 if that is not worth more code.
double gain_of(const std::vector<double>& costs, const std::vector<double>& least) {
  double sum = 0;
  double most = 1;
  for (size_t sample = 0; sample < costs.size(); ++sample) {
    const double gain = std::max(1.0, least[sample] / costs[sample]);
    sum += std::log(gain);
    most = std::max(most, gain);
  }
  const double mean = sum / static_cast<double>(costs.size());
  return most >= kLeastGain && mean >= std::log(kLeastMeanGain) ? mean : 0;
}

size_t count_new_sums(const Order& order, const std::vector<OrderedFunction>& chosen) {
  return std::ranges::count_if(order.sums, [&](const Order::Sum& sum) {
    return std::ranges::none_of(chosen, [&](const OrderedFunction& other) {
      return std::ranges::count(other.order.sums, sum.text, &Order::Sum::text) > 0;
    });
  });
}

}  // namespace

std::vector<std::vector<sym::Expr>> Order::work() const {
  std::vector<std::vector<sym::Expr>> products;
  for (const Sum& sum : sums) {
    std::vector<sym::Expr> points = sum.cells;
    points.insert(points.end(), sum.terms.begin(), sum.terms.end());
    if (sum.multiplications > 1) points.insert(points.begin(), sum.multiplications);
    products.push_back(std::move(points));
    products.push_back(sum.cells);
    products.back().insert(products.back().begin(), kCostOfCell);
  }
  return products;
}

std::vector<OrderedFunction> orders_of(const tensor::Function& function) {
  std::vector<OrderedFunction> chosen = {{function}};
  const Chains chains = order_contractions(chosen[0].function);
  if (!chains.any) return chosen;
  chosen[0].order = order_of(chosen[0].function);
  if (chains.sizes.empty() || function.tensors.size() > kMostTensors) return chosen;

  const std::vector<Sample> samples = samples_of(function, chains.sizes);
  std::vector<double> least = costs_of(chosen[0].order, samples);
  std::vector<Candidate> candidates;
  for (const Sample& sample : samples) {
    Candidate candidate = {{function}};
    order_contractions(candidate.ordered.function,
                       [&](sym::Expr extent) { return extent_at(sample, extent); });
    candidate.ordered.order = order_of(candidate.ordered.function);
    candidate.costs = costs_of(candidate.ordered.order, samples);
    if (std::ranges::count(candidates, candidate.costs, &Candidate::costs) == 0)
      candidates.push_back(std::move(candidate));
  }

  for (size_t added = 0; chosen.size() < kMostOrders;) {
    std::erase_if(candidates, [&](const Candidate& candidate) {
      return gain_of(candidate.costs, least) == 0 ||
             added + count_new_sums(candidate.ordered.order, chosen) > kMostAddedSums;
    });
    if (candidates.empty()) break;
    const auto best = std::ranges::max_element(
        candidates, {}, [&](const Candidate& candidate) { return gain_of(candidate.costs, least); });
    added += count_new_sums(best->ordered.order, chosen);
    std::ranges::transform(least, best->costs, least.begin(),
                           [](double a, double b) { return std::min(a, b); });
    chosen.push_back(std::move(best->ordered));
    candidates.erase(best);
  }
  return chosen;
}

}  // namespace tdslc::optimize
