// Finds the batch, row, column and width roles of a kernel's axes, and the products before and after its
// running reductions.
#include <algorithm>

#include "compiler/optimize/cost.h"
#include "compiler/plan/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;
using optimize::typical;
using Values = std::vector<Value>;

namespace {

constexpr size_t kMostScores = 3, kMostProducts = 2, kMostReductions = 16;
constexpr double kFewestRows = 2;
constexpr double kFewestPairedRows = 64;  // without a score, only these many rows gain by sharing loads
constexpr int64_t kLongestUnrolledWidth = 4;

Value times(Value left, Value right) { return left ? apply(Op::Mul, {left, right}) : right; }

class ChainFinder {
 public:
  ChainFinder(const sym::Facts& facts, Values reductions, Kernel kernel)
      : facts_(facts), reductions_(std::move(reductions)), kernel_(std::move(kernel)) {}

  std::variant<Kernel, std::string> find() {
    if (kernel_.inner.size() != 1 || !is_size_range(kernel_.inner[0]))
      return "it does not reduce over one range from 0 to a size";
    if (std::ranges::any_of(kernel_.outputs, &Output::spans_inner))
      return "a result has the reduced axis too";
    chain_.column = {kernel_.inner[0].index, kernel_.inner[0].end.index()};
    if (!find_scores()) return "its inner reductions are not a few sums over one range";
    if (!find_width() || !find_row()) return "no axis's points share the values that they read";
    if (!std::ranges::all_of(chain_.scores, [&](Chain::Score& score) { return split(score); }))
      return "an inner sum does not combine one value of a row with one of a column";
    if (chain_.width && is_short(*chain_.width)) unroll_width();
    pull_out_late_factors();
    kernel_.passes = passes_of(reductions_, facts_);
    if (!has_one_sweep()) return "its reductions need more than one sweep";
    if (!find_products()) return "a sum over a further axis is no product of a weight and a column's value";
    kernel_.family = Family::Chain;
    kernel_.chain = std::move(chain_);
    return std::move(kernel_);
  }

 private:
  static bool is_size_range(const Range& range) {
    return range.begin.is(0) && range.end.as_index() && !range.end.index().uses_indices();
  }
  static bool is_short(const Axis& axis) {
    const int64_t extent = axis.extent.constant().value_or(0);
    return extent > 0 && extent <= kLongestUnrolledWidth;
  }

  bool is_own(Value node) const { return std::ranges::count(reductions_, node) > 0; }
  bool depends_on_own(Value value) const {
    return std::ranges::any_of(postorder(value, &Value::has_reductions), [&](Value v) { return is_own(v); });
  }
  bool uses_column(Value value) const { return value.uses(chain_.column.index); }
  bool uses_width(Value value) const { return chain_.width && value.uses(chain_.width->index); }

  // The nodes of all terms, down to the inner reductions.
  Values nodes_of_terms() const {
    Values terms;
    for (const Value reduction : reductions_)
      std::ranges::copy(reduction.reduction().terms, std::back_inserter(terms));
    return postorder(terms, [](Value node) { return node.op() != Op::Reduce; });
  }

  bool find_scores() {
    for (const Value node : nodes_of_terms()) {
      if (node.op() != Op::Reduce || is_own(node)) continue;
      const Reduction& sum = node.reduction();
      if (sum.reducer.kind != Reducer::Kind::Sum || sum.ranges.size() != 1 || !is_size_range(sum.ranges[0]) ||
          !sum.guard.is(1) || sum.terms[0].has_reductions() || !uses_column(node)) {
        return false;
      }
      chain_.scores.push_back({.reduction = node, .depth = {sum.ranges[0].index, sum.ranges[0].end.index()}});
    }
    return chain_.scores.size() <= kMostScores;
  }

  // The width is the axis that the scores, or else some outputs, do without.
  bool find_width() {
    for (const Axis& axis : kernel_.axes) {
      const auto is_in_score = [&](const Chain::Score& score) { return score.reduction.uses(axis.index); };
      const auto is_written = [&](const Output& output) {
        return std::ranges::any_of(output.subscripts, [&](Value v) { return v.uses(axis.index); });
      };
      const bool is_width = chain_.scores.empty() ? is_short(axis) && &axis == &kernel_.axes.back()
                                                  : std::ranges::none_of(chain_.scores, is_in_score);
      if (!is_width && std::ranges::all_of(kernel_.outputs, is_written)) continue;
      if (!is_width || chain_.width) return false;
      chain_.width = axis;
    }
    return true;
  }

  // Every row must read the same operands of a column. Other values of a cell may be its own, but only where
  // a score makes a cell cost more than loading them.
  bool find_row() {
    Values shared;
    for (const Chain::Score& score : chain_.scores)
      std::ranges::copy(reads_in(score.reduction), std::back_inserter(shared));
    for (const Value node : nodes_of_terms()) {
      if (node.op() == Op::Read && (chain_.scores.empty() || uses_width(node))) shared.push_back(node);
    }
    std::erase_if(shared, [&](Value read) { return !uses_column(read); });
    if (shared.empty()) return false;

    const Axis* row = nullptr;
    for (const Axis& axis : kernel_.axes) {
      if ((chain_.width && axis.index == chain_.width->index) ||
          std::ranges::any_of(shared, [&](Value read) { return read.uses(axis.index); })) {
        continue;
      }
      if (row == nullptr || typical(axis.extent) >= typical(row->extent)) row = &axis;
    }
    if (row == nullptr || typical(row->extent) < kFewestRows) return false;
    chain_.row = *row;
    std::ranges::copy_if(kernel_.axes, std::back_inserter(chain_.batch), [&](const Axis& axis) {
      return &axis != row && !(chain_.width && axis.index == chain_.width->index);
    });
    return !chain_.scores.empty() ||
           std::min(typical(row->extent), typical(chain_.column.extent)) >= kFewestPairedRows;
  }

  bool split(Chain::Score& score) const {
    const auto is_mixed = [&](Value node) { return node.uses(chain_.row.index) && uses_column(node); };
    const Value term = regrouped(score.reduction.reduction().terms[0], {chain_.row}, {chain_.column});
    for (const Value node : postorder(term, is_mixed)) {
      if (is_mixed(node) && (node.op() == Op::Index || node.op() == Op::Read || node.op() == Op::Checked))
        return false;
      if (is_mixed(node) || node.op() == Op::Constant) continue;
      Value& operand = uses_column(node) ? score.b : score.a;
      if (operand) return false;
      operand = node;
    }
    if (!score.a || !score.b) return false;
    score.term =
        replace(term, {{score.a, variable(score.a.type(), 0)}, {score.b, variable(score.b.type(), 1)}});
    return true;
  }

  // Gives each reduction what takes its place, and puts in its States what `visit` makes of the new ones.
  void replace_reductions(
      const std::function<void(Value, Values&, std::unordered_map<Value, Value>&)>& visit) {
    Values rewritten;
    for (size_t place = 0; place < reductions_.size(); ++place) {
      std::unordered_map<Value, Value> states;
      visit(reductions_[place], rewritten, states);
      if (states.empty()) rewritten.push_back(reductions_[place]);
      for (Value& later : std::span(reductions_).subspan(place + 1)) later = replace(later, states);
      for (Output& output : kernel_.outputs) {
        for (Value* value : values_of(output)) *value = replace(*value, states);
      }
      reductions_[place] = rewritten.back();
    }
    reductions_ = std::move(rewritten);
  }

  // A few reductions side by side take the place of a product.
  void unroll_width() {
    const sym::Expr width = chain_.width->index;
    replace_reductions([&](Value old, Values& rewritten, std::unordered_map<Value, Value>& states) {
      for (int64_t place = 0; old.uses(width) && place < chain_.width->extent.constant_term(); ++place) {
        const Value one = substitute(old, sym::Substitution{{width, place}});
        if (std::ranges::count(rewritten, one) == 0) rewritten.push_back(one);
        for (int k = 0; k < std::ssize(old.reduction().terms); ++k) {
          Value& chosen = states[state(old, k)];
          chosen = chosen ? select(apply(Op::Equal, {index(width), index(place)}), state(one, k), chosen)
                          : state(one, k);
        }
      }
    });
  }

  // `sum[j](p[j] / total * v[j])` can share a sweep with `total` as `sum[j](p[j] * v[j]) / total`.
  void pull_out_late_factors() {
    replace_reductions([&](Value old, Values& rewritten, std::unordered_map<Value, Value>& states) {
      Reduction sum = old.reduction();
      if (sum.reducer.kind != Reducer::Kind::Sum || !is_float(sum.terms[0].type())) return;
      const Value one = number(sum.terms[0].type(), 1);
      Value factor = one;
      sum.terms[0] = without_late_factors(sum.terms[0], factor);
      if (factor == one) return;
      rewritten.push_back(reduce(sum));
      states[state(old, 0)] =
          select(apply(Op::Less, {index(0), index(chain_.column.extent)}),
                 apply(Op::Mul, {state(rewritten.back(), 0), factor}), sum.reducer.start[0]);
    });
  }

  Value without_late_factors(Value term, Value& factor) const {
    if (!uses_column(term) || !depends_on_own(term)) return term;
    const auto is_late = [&](Value part) {
      return part.type() == factor.type() && !uses_column(part) && depends_on_own(part);
    };
    const auto inner = [&](Value part) { return without_late_factors(part, factor); };
    if ((term.op() == Op::Mul || term.op() == Op::Div) && is_late(term[1])) {
      factor = apply(term.op(), {factor, term[1]});
      return inner(term[0]);
    }
    if (term.op() == Op::Mul && is_late(term[0])) return inner(apply(Op::Mul, {term[1], term[0]}));
    if (term.op() == Op::Mul) {
      const Value left = inner(term[0]);
      return apply(Op::Mul, {left, inner(term[1])});
    }
    if (term.op() == Op::Div) return apply(Op::Div, {inner(term[0]), term[1]});

    if (term.op() != Op::Cast || !is_float(term[0].type())) return term;
    // Only what is still relative to a maximum is sure to fit in f16 without its factor.
    Value with_inner = factor;
    const Value rest = without_late_factors(term[0], with_inner);
    if (term.type() == Type::F16 && !depends_on_own(rest)) return term;
    factor = with_inner;
    return cast(term.type(), rest);
  }

  bool has_one_sweep() const {
    const Pass& pass = kernel_.passes[0];
    return kernel_.passes.size() == 1 && pass.reductions.size() <= kMostReductions &&
           std::ranges::all_of(pass.links, [&](const Link& link) {
             return link.kind == Link::Kind::Exponential && link.leader == pass.links[0].leader;
           });
  }

  bool find_products() {
    const Values& reductions = kernel_.passes[0].reductions;
    for (size_t place = 0; place < reductions.size(); ++place) {
      if (!uses_width(reductions[place])) continue;
      const Reduction& sum = reductions[place].reduction();
      if (sum.reducer.kind != Reducer::Kind::Sum || !is_float(sum.terms[0].type())) return false;
      Chain::Product product{.place = place};
      for (const Value factor : factors_of(sum.terms[0])) {
        Value& side = uses_width(factor) ? product.operand : product.weight;
        side = times(side, factor);
      }
      if (!product.weight || product.operand.uses(chain_.row.index) || product.operand.has_reductions() ||
          (!chain_.products.empty() && product.weight.type() != chain_.products[0].weight.type())) {
        return false;
      }
      chain_.products.push_back(product);
    }
    return chain_.products.size() <= kMostProducts &&
           (!chain_.width || is_short(*chain_.width) || !chain_.products.empty());
  }

  // A condition round the whole term goes to its weight.
  Values factors_of(Value term) const {
    if (term.op() != Op::Select || !term[2].is(0) || uses_width(term[0]) || !term[0].uses(chain_.row.index))
      return flatten(term, Op::Mul);
    Values factors = factors_of(term[1]);
    const auto weights = std::ranges::stable_partition(factors, [&](Value v) { return uses_width(v); });
    Value weight = number(term.type(), 1);
    for (const Value factor : weights) weight = times(weight, factor);
    factors.erase(weights.begin(), weights.end());
    factors.push_back(select(term[0], weight, term[2]));
    return factors;
  }

  const sym::Facts& facts_;
  Values reductions_;
  Kernel kernel_;
  Chain chain_;
};

}  // namespace

std::variant<Kernel, std::string> as_chain(const Kernel& kernel, const Values& reductions,
                                           const sym::Facts& facts) {
  return ChainFinder(facts, reductions, kernel).find();
}

}  // namespace tdslc::plan
