#include "compiler/check/conditions.h"

#include <algorithm>
#include <set>
#include <utility>

namespace tdslc::check {
namespace {

using tensor::Op;
using tensor::Value;

bool compares_indices(Value condition) {
  const Op op = condition.op();
  const bool compares = op == Op::Less || op == Op::LessEqual || op == Op::Equal || op == Op::NotEqual;
  return compares && condition[0].op() == Op::Index && condition[1].op() == Op::Index;
}

Value opposite(Value condition) {
  if (!compares_indices(condition)) return tensor::negated(condition);
  switch (condition.op()) {
    case Op::Less:
      return tensor::apply(Op::LessEqual, {condition[1], condition[0]});
    case Op::LessEqual:
      return tensor::apply(Op::Less, {condition[1], condition[0]});
    default:
      return tensor::apply(condition.op() == Op::Equal ? Op::NotEqual : Op::Equal,
                           {condition[0], condition[1]});
  }
}

}  // namespace

std::vector<Value> conjuncts_of(Value condition) {
  std::vector<Value> found;
  std::set<std::pair<Value, bool>> seen;
  std::vector<std::pair<Value, bool>> pending = {{condition, true}};
  while (!pending.empty()) {
    const auto [value, holds] = pending.back();
    pending.pop_back();
    if (!seen.emplace(value, holds).second) continue;
    if (value.op() == Op::Not) {
      pending.emplace_back(value[0], !holds);
    } else if (value.op() == (holds ? Op::And : Op::Or)) {
      pending.emplace_back(value[1], holds);
      pending.emplace_back(value[0], holds);
    } else if (const Value conjunct = holds ? value : opposite(value); !conjunct.is(1)) {
      found.push_back(conjunct);
    }
  }
  return found;
}

std::optional<sym::Expr> slack_of(Value conjunct) {
  if (!compares_indices(conjunct) || conjunct.op() == Op::Equal || conjunct.op() == Op::NotEqual)
    return std::nullopt;
  return conjunct[1].index() - conjunct[0].index() - (conjunct.op() == Op::Less ? 1 : 0);
}

Value is_nonnegative(sym::Expr slack) {
  sym::Expr below = slack.constant_term() < 0 ? -sym::Expr(slack.constant_term()) : 0;
  for (const sym::Term& term : slack.terms()) {
    if (term.coefficient < 0) below = below - term.coefficient * sym::product(term.factors);
  }
  return tensor::apply(Op::LessEqual, {tensor::index(below), tensor::index(slack + below)});
}

void assume_condition(sym::Facts& facts, Value condition) {
  std::vector<sym::Expr> nonzero;
  for (const Value conjunct : conjuncts_of(condition)) {
    if (conjunct.is(0)) facts.assume_nonnegative(-1);
    if (!compares_indices(conjunct)) continue;
    if (const std::optional<sym::Expr> slack = slack_of(conjunct)) {
      facts.assume_nonnegative(*slack);
    } else if (conjunct.op() == Op::Equal) {
      facts.assume_zero(conjunct[0].index() - conjunct[1].index());
    } else {
      nonzero.push_back(conjunct[0].index() - conjunct[1].index());
    }
  }
  // One may open the way for another, as `i != 0` does for `i != 1`.
  const auto has_sign = [&](sym::Expr difference) {
    for (const sym::Expr side : {difference, -difference}) {
      if (!facts.proves_nonnegative(side)) continue;
      facts.assume_nonnegative(side - 1);
      return true;
    }
    return false;
  };
  for (bool learned = true; learned;) learned = std::erase_if(nonzero, has_sign) > 0;
}

void assume_range(sym::Facts& facts, const tensor::Range& range) {
  const std::optional<sym::Expr> begin = range.begin.as_index();
  const std::optional<sym::Expr> end = range.end.as_index();
  if (begin && end) {
    facts.assume_range(range.index, *begin, *end);
  } else if (begin) {
    facts.assume_nonnegative(range.index - *begin);
  } else if (end) {
    facts.assume_nonnegative(*end - 1 - range.index);
  }
}

std::optional<sym::IndexRange> symbolic(const tensor::Range& range) {
  if (range.begin.op() != Op::Index || range.end.op() != Op::Index) return std::nullopt;
  return sym::IndexRange{range.index, range.begin.index(), range.end.index()};
}

std::vector<tensor::Range> ranges_for(std::vector<sym::Expr> indices, std::span<const tensor::Range> ranges) {
  std::vector<tensor::Range> needed;
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
    if (std::ranges::find(indices, range->index) == indices.end()) continue;
    needed.push_back(*range);
    for (const Value end : {range->begin, range->end}) {
      indices.insert(indices.end(), end.free_indices().begin(), end.free_indices().end());
    }
  }
  std::ranges::reverse(needed);
  return needed;
}

std::optional<sym::Expr> exact_quotient(sym::Expr whole, sym::Expr part, const sym::Facts& facts) {
  if (part == 0) return std::nullopt;
  if (const sym::Division division = sym::divide_terms(whole, part); division.remainder == 0)
    return division.quotient;
  // The other factor of a split that was made before: N over N // G is G.
  const sym::Atom* atom = part.atom();
  if (atom != nullptr && atom->kind == sym::Atom::Kind::FloorDiv && facts.proves_equal(atom->left, whole) &&
      facts.proves_zero(sym::mod(atom->left, atom->right))) {
    return atom->right;
  }
  if (facts.proves_zero(sym::mod(whole, part))) return facts.simplify(sym::floordiv(whole, part));
  return facts.proves_equal(whole, part) ? std::optional<sym::Expr>(1) : std::nullopt;
}

}  // namespace tdslc::check
