// Finds the reductions that can share a sweep with one that they depend on.
#include <algorithm>

#include "compiler/plan/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

bool contains(Value root, Value node) {
  return std::ranges::count(postorder(root, &Value::has_reductions), node) > 0;
}

bool is_float_reduction(const Reduction& reduction, Reducer::Kind kind) {
  return reduction.reducer.kind == kind && is_float(reduction.terms[0].type());
}

// Whether the term is the factor times what does not depend on the leader, but for casts between floats.
bool is_scaled_by(Value term, Value factor, Value leader) {
  while (term != factor) {
    const bool scales_first =
        term.op() == Op::Div || term.op() == Op::Neg || (term.op() == Op::Cast && is_float(term[0].type()));
    if (term.op() != Op::Mul && !scales_first) return false;
    const auto depends = [&](Value operand) { return contains(operand, leader); };
    const auto dependent = std::ranges::find_if(term.operands(), depends);
    if (std::ranges::count_if(term.operands(), depends) != 1 ||
        (term.op() != Op::Mul && *dependent != term[0])) {
      return false;
    }
    term = *dependent;
  }
  return true;
}

std::optional<Link> exponential_link(Value leader, Value term) {
  if (!is_float_reduction(leader.reduction(), Reducer::Kind::Max)) return std::nullopt;
  const Value maximum = state(leader, 0);
  const Value factor = apply(Op::Exp, {apply(Op::Sub, {leader.reduction().terms[0], maximum})});
  if (term.type() != factor.type() || !is_scaled_by(term, factor, leader)) return std::nullopt;
  return Link{.kind = Link::Kind::Exponential, .dependence = maximum};
}

bool is_count_of(Value divisor, const Reduction& reduction, const sym::Facts& facts) {
  sym::Expr count = 1;
  for (const Range& range : reduction.ranges) {
    if (!range.begin.as_index() || !range.end.as_index()) return false;
    count = count * facts.simplify(sym::max(range.end.index() - range.begin.index(), 0));
  }
  if (divisor == cast(divisor.type(), index(count))) return true;
  while (divisor.op() == Op::Cast && bytes_of(divisor.type()) >= 4 && is_float(divisor.type()))
    divisor = divisor[0];
  return divisor.as_index() && facts.proves_equal(divisor.index(), count);
}

std::optional<Link> variance_link(Value leader, Value term, const sym::Facts& facts) {
  if (!is_float_reduction(leader.reduction(), Reducer::Kind::Sum)) return std::nullopt;
  if (term.op() != Op::Mul || term[0] != term[1] || term[0].op() != Op::Sub) return std::nullopt;
  const Value mean = term[0][1];
  if (term[0][0] != leader.reduction().terms[0] || mean.op() != Op::Div || mean[0] != state(leader, 0) ||
      !is_count_of(mean[1], leader.reduction(), facts)) {
    return std::nullopt;
  }
  return Link{.kind = Link::Kind::Variance, .dependence = mean};
}

// Adds the reduction to a pass that has some of what it depends on, if a link allows that.
bool follow(Pass& pass, Value follower, const sym::Facts& facts) {
  std::vector<size_t> leaders;
  for (size_t place = 0; place < pass.reductions.size(); ++place) {
    if (contains(follower, pass.reductions[place])) leaders.push_back(place);
  }
  if (leaders.size() != 1 || !is_float_reduction(follower.reduction(), Reducer::Kind::Sum)) return false;
  const Value leader = pass.reductions[leaders[0]];
  const Value term = follower.reduction().terms[0];
  std::optional<Link> link = exponential_link(leader, term);
  if (!link) link = variance_link(leader, term, facts);
  if (!link) return false;
  link->leader = leaders[0];
  link->follower = pass.reductions.size();
  pass.links.push_back(*link);
  pass.reductions.push_back(follower);
  return true;
}

}  // namespace

std::vector<Pass> passes_of(const std::vector<Value>& reductions, const sym::Facts& facts) {
  std::vector<Pass> passes;
  for (const Value reduction : reductions) {
    const auto is_needed = [&](Value other) { return contains(reduction, other); };
    size_t place = passes.size();
    while (place > 0 && std::ranges::none_of(passes[place - 1].reductions, is_needed)) --place;
    if (place > 0 && follow(passes[place - 1], reduction, facts)) continue;
    if (place == passes.size()) passes.emplace_back();
    passes[place].reductions.push_back(reduction);
  }
  return passes;
}

}  // namespace tdslc::plan
