// Facts::counterexample: a bounded search over small values, and values at which a constraint changes.
#include <algorithm>
#include <set>

#include "compiler/symbolic/facts.h"
#include "compiler/symbolic/integers.h"

namespace tdslc::sym {
namespace {

constexpr int64_t kSteps = 20'000;              // for each reach
constexpr int64_t kLargest = int64_t{1} << 32;  // of a value tried

class Search {
 public:
  Search(std::vector<Constraint> constraints, std::map<Expr, int64_t>& values)
      : constraints_(std::move(constraints)), values_(values) {
    order_variables();
    ready_.resize(order_.size() + 1);
    for (const Constraint& constraint : constraints_) {
      size_t assigned = order_.size();
      while (assigned > 0 && !constraint.expr.uses(order_[assigned - 1])) --assigned;
      ready_[assigned].push_back(constraint);
      collect_constants(constraint.expr);
    }
  }

  bool run() {
    for (const int64_t reach : {1, 3, 8}) {
      reach_ = reach;
      steps_ = kSteps;
      if (extend(0)) return true;
    }
    return false;
  }

 private:
  // Each index follows the sizes that bound it, so that a dead end shows early.
  void order_variables() {
    std::set<Expr> all;
    for (const Constraint& constraint : constraints_) {
      all.insert(constraint.expr.variables().begin(), constraint.expr.variables().end());
    }
    const auto place = [&](Expr variable) {
      if (std::ranges::find(order_, variable) == order_.end()) order_.push_back(variable);
    };
    for (const Expr index : all) {
      if (!index.uses_indices()) continue;
      for (const Constraint& constraint : constraints_) {
        for (const Expr size : constraint.expr.variables()) {
          if (!size.uses_indices() && constraint.expr.uses(index)) place(size);
        }
      }
      place(index);
    }
    for (const Expr variable : all) place(variable);
  }

  void collect_constants(Expr expr) {
    const auto note = [&](int64_t constant) {
      if (magnitude(constant) < kLargest) constants_.insert({std::abs(constant), std::abs(constant) + 1});
    };
    note(expr.constant_term());
    for (const Term& term : expr.terms()) {
      note(term.coefficient);
      for (const Expr factor : term.factors) {
        if (factor.is_variable()) continue;
        collect_constants(factor.atom()->left);
        collect_constants(factor.atom()->right);
      }
    }
  }

  int64_t value_of(Expr expr) const {
    return evaluate(expr, [&](Expr variable) { return values_.at(variable); });
  }

  std::vector<int64_t> candidates(size_t place) const {
    const Expr variable = order_[place];
    std::set<int64_t> found = constants_;
    for (int64_t value = -reach_; value <= reach_; ++value) found.insert(value);
    for (const Constraint& constraint : ready_[place + 1]) {
      if (const std::optional<Linear> line = linear_in(constraint.expr, variable)) {
        const int64_t root = floor_quotient(wrapping_mul(value_of(line->rest), -1), value_of(line->slope));
        if (magnitude(root) < kLargest) found.insert({root, root + 1});
      }
    }
    std::vector<int64_t> sorted(variable.uses_indices() ? found.begin() : found.lower_bound(0), found.end());
    std::ranges::sort(sorted, {}, [](int64_t value) { return std::pair(std::abs(value), value < 0); });
    return sorted;
  }

  bool extend(size_t assigned) {
    for (const Constraint& constraint : ready_[assigned]) {
      const int64_t value = value_of(constraint.expr);
      if (constraint.is_equality ? value != 0 : value < 0) return false;
    }
    if (assigned == order_.size()) return true;
    for (const int64_t value : candidates(assigned)) {
      if (--steps_ < 0) return false;
      values_[order_[assigned]] = value;
      if (extend(assigned + 1)) return true;
    }
    return false;
  }

  std::vector<Constraint> constraints_;
  std::map<Expr, int64_t>& values_;
  std::vector<Expr> order_;
  std::vector<std::vector<Constraint>> ready_;  // by how many variables of the order they need
  std::set<int64_t> constants_;
  int64_t reach_ = 0;
  int64_t steps_ = 0;
};

}  // namespace

std::optional<std::map<Expr, int64_t>> Facts::counterexample(Expr expr) const {
  if (proves_nonnegative(expr)) return std::nullopt;
  try {
    std::vector<Constraint> rest = constraints_;
    rest.push_back({-1 - expr, false});
    std::map<Expr, int64_t> values;
    while (!rest.empty()) {
      if (!Search(take_connected(rest, rest.back().expr), values).run()) return std::nullopt;
    }
    return values;
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

}  // namespace tdslc::sym
