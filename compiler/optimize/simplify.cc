#include "compiler/optimize/simplify.h"

#include <algorithm>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

constexpr size_t kMostConjunctsTried = 12;

void add_in_progress(const Body& body, std::set<TensorId>& tensors) {
  for (const Statement& statement : body) {
    if (const auto* update = std::get_if<Update>(&statement)) tensors.insert(update->base);
    if (const auto* repeat = std::get_if<Repeat>(&statement)) add_in_progress(repeat->body, tensors);
    if (const auto* scan = std::get_if<Scan>(&statement)) {
      for (const Definition& definition : scan->definitions) tensors.insert(definition.tensor);
    }
  }
}

bool is_polynomial(sym::Expr expr) {
  return std::ranges::all_of(expr.terms(), [](const sym::Term& term) {
    return std::ranges::all_of(term.factors, &sym::Expr::is_variable);
  });
}

bool compares_indices(Value node) {
  return node.op() >= Op::Equal && node.op() <= Op::LessEqual && node[0].as_index() && node[1].as_index();
}

}  // namespace

Simplifier::Simplifier(const Function& function) : function_(function) {
  add_in_progress(function.body, in_progress_);
}

Value Simplifier::operator()(Value value, const sym::Facts& facts) const {
  return rewrite_outside_reductions(
      value, [&](Value node) { return simplify_node(node, facts); },
      [&](Value node) { return simplify_reduction(node, facts); });
}

bool Simplifier::is_safe(Value value, const sym::Facts& facts) const {
  if (value.has_checks()) return false;
  const sym::Expr unknown = sym::Expr::new_index("unknown");
  const Value relaxed = (*this)(guarded(value, apply(Op::Less, {index(0), index(unknown)})), facts);
  return std::ranges::none_of(reads_in(relaxed), [&](Value node) { return node.uses(unknown); });
}

Value Simplifier::simplify_node(Value node, const sym::Facts& facts) const {
  if (node.op() == Op::StopGrad) return node[0];
  if (node.op() == Op::Index && !is_polynomial(node.index())) return index(facts.simplify(node.index()));
  if (node.op() == Op::Read && !node.guard().is(1)) return relax_guard(node, facts);
  if (compares_indices(node)) {
    if (const auto truth = decide(facts, node)) return boolean(*truth);
  }
  return node;
}

Value Simplifier::simplify_reduction(Value node, sym::Facts facts) const {
  Reduction reduction = node.reduction();
  reduction.guard = (*this)(reduction.guard, facts);
  for (Range& range : reduction.ranges) {
    range.begin = (*this)(range.begin, facts);
    range.end = (*this)(range.end, facts);
    assume_in_range(facts, range);
  }
  for (Value& term : reduction.terms) term = (*this)(term, facts);
  return reduce(std::move(reduction));
}

Value Simplifier::relax_guard(Value node, const sym::Facts& facts) const {
  if (in_progress_.contains(node.id())) return node;
  std::vector<Value> needed = flatten(node.guard(), Op::And);
  if (is_in_bounds(node, {}, facts)) needed.clear();
  for (size_t k = needed.size() <= kMostConjunctsTried ? needed.size() : 0; k-- > 0 && needed.size() > 1;) {
    std::vector<Value> fewer = needed;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(k));
    if (is_in_bounds(node, fewer, facts)) needed = std::move(fewer);
  }
  Value guard = boolean(true);
  for (const Value conjunct : needed) guard = both(guard, conjunct);
  return read(node.id(), node.type(), {node.subscripts().begin(), node.subscripts().end()}, guard);
}

bool Simplifier::is_in_bounds(Value node, const std::vector<Value>& given, sym::Facts facts) const {
  for (const Value conjunct : given) assume(facts, conjunct);
  const auto is_given = [&](Value test) { return std::ranges::count(given, test) > 0; };
  const std::vector<sym::Expr>& shape = function_.tensors[node.id()].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Value subscript = node.subscripts()[axis];
    const auto expr = subscript.as_index();
    const bool holds =
        expr ? facts.proves_in_range(*expr, shape[axis])
             : std::ranges::all_of(flatten(in_range(subscript, shape[axis]), Op::And), is_given);
    if (!holds) return false;
  }
  return true;
}

void simplify(Function& function) { rewrite_values(function, Simplifier(function)); }

}  // namespace tdslc::optimize
