#include "compiler/gradient/transpose.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/gradient/sums.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;
using sym::Expr;

namespace {

constexpr int kMostSplits = 16;

std::optional<sym::IndexRange> symbolic(const Range& loop) {
  if (!loop.begin.as_index() || !loop.end.as_index()) return std::nullopt;
  return sym::IndexRange{loop.index, loop.begin.index(), loop.end.index()};
}

bool is_ragged(const Range& loop, const Loops& loops) {
  return uses_any(loop.begin, loops) || uses_any(loop.end, loops);
}

// Guards what uses the index, and no more, so that a contraction's operands keep their own indices.
Value guarded_at(Value root, Expr own, Value guard) {
  const auto shortcut = [&](Value node) -> Value {
    if (!node.uses(own)) return node;
    const bool takes_guard = node.op() == Op::Read || node.op() == Op::State || node.op() == Op::Checked ||
                             node.op() == Op::Foreign;
    return takes_guard ? guarded(node, guard) : Value();
  };
  return guard.is(1) ? root : rewrite(std::span(&root, 1), {}, shortcut)[0];
}

// Removes loops one by one, each by an equation between a subscript and an index of the cell.
class Solver {
 public:
  Solver(const Contribution& contribution, const Loops& cell, const sym::Facts& facts)
      : contribution_(contribution), cell_(cell), facts_(facts), loops_(contribution.loops) {
    for (size_t axis = 0; axis < cell.size(); ++axis) {
      const Value subscript = contribution.subscripts[axis];
      if (subscript.as_index()) {
        equations_.push_back(subscript.index() - cell[axis].index);
      } else {
        data_equations_.push_back(apply(Op::Equal, {subscript, index(cell[axis].index)}));
      }
    }
    straighten_windows();
    for (int splits = 0; solve_one() || (splits++ < kMostSplits && split_one());) {
    }
  }

  // Whether a cell finds its points without a search.
  bool is_solved() const {
    const auto is_open = [&](Value equation) { return uses_any(substitute(equation, solved_), loops_); };
    return std::ranges::none_of(equations_, is_open, index) && std::ranges::none_of(data_equations_, is_open);
  }

  Adjoint result() const {
    std::vector<Value> guards;  // for each removed loop, that its index is in range
    for (const Range& loop : removed_) {
      const Value at = index(loop.index);
      const Value inside = both(apply(Op::LessEqual, {loop.begin, at}), apply(Op::Less, {at, loop.end}));
      guards.push_back(undecided(substitute(inside, solved_)));
    }
    const Value is_point = all_of(guards);
    const bool has_ragged = std::ranges::any_of(
        contribution_.loops, [&](const Range& loop) { return is_ragged(loop, contribution_.loops); });
    const auto at_solution = [&](Value value) {
      if (has_ragged) return guarded(substitute(value, solved_), is_point);
      for (size_t k = 0; k < guards.size(); ++k) value = guarded_at(value, removed_[k].index, guards[k]);
      return substitute(value, solved_);
    };

    Adjoint adjoint = contribution_.adjoint.rewritten(at_solution);
    Value condition = is_point;
    for (const Expr equation : equations_) condition = both(condition, undecided(is_zero(equation)));
    for (const Expr remainder : divisibilities_)
      condition = both(condition, undecided(is_zero(sym::substitute(remainder, solved_))));
    for (const Value equation : data_equations_) condition = both(condition, at_solution(equation));
    // The ranges come first, as the source must have them before the reads that they guard.
    const Value taken = undecided(std::exchange(adjoint.taken, boolean(true)));
    const bool is_masked = adjoint.is_masked && condition.is(1);
    adjoint = adjoint.only_where(condition).only_where(taken);
    adjoint.is_masked = is_masked || (adjoint.taken.is(1) && !adjoint.in_gap);

    Loops loops = loops_;
    for (auto loop = loops.begin(); loop != loops.end(); ++loop) {
      if (symbolic(*loop)) continue;
      std::vector<Value> outer = conjuncts_of(is_point);
      std::erase_if(outer, [&](Value each) { return uses_any(each, Loops(loop, loops.end())); });
      *loop = {loop->index, guarded(loop->begin, all_of(outer)), guarded(loop->end, all_of(outer))};
    }
    return summed(loops, adjoint);
  }

 private:
  static Value is_zero(Expr equation) {
    Expr negative = std::min<int64_t>(equation.constant_term(), 0);
    for (const sym::Term& term : equation.terms()) {
      if (term.coefficient < 0) negative = negative + sym::expr_of(term);
    }
    return apply(Op::Equal, {index(-negative), index(equation - negative)});
  }

  // With the ranges of the cell's and the loops' indices: of all, or of those that a value uses.
  sym::Facts facts_for(Value user = {}) const {
    sym::Facts facts = facts_;
    for (const Loops* loops : {&cell_, &loops_}) {
      for (const Range& loop : user ? loops_used_by(user, *loops) : *loops) {
        if (const auto range = symbolic(loop)) facts.assume_range(range->index, range->begin, range->end);
      }
    }
    return facts;
  }

  // A guard must hold by its own indices' ranges, since its read may be moved out of any other loop.
  Value undecided(Value condition) const {
    Value open = boolean(true);
    for (const Value conjunct : conjuncts_of(condition)) {
      const std::optional<bool> known =
          conjunct.has_reads() ? std::nullopt : decide(facts_for(conjunct), conjunct);
      open = both(open, known ? boolean(*known) : conjunct);
    }
    return open;
  }

  // The loop's index becomes an expression in the cell's indices and the loops that are left.
  void remove(size_t place, Expr solution, const Loops& replacements = {}) {
    const Range loop = loops_[place];
    removed_.push_back(loop);
    const auto next = loops_.erase(loops_.begin() + static_cast<ptrdiff_t>(place));
    loops_.insert(next, replacements.begin(), replacements.end());
    const sym::Substitution with = {{loop.index, solution}};
    for (Range& other : loops_)
      other = {other.index, substitute(other.begin, with), substitute(other.end, with)};
    for (auto& [own, known] : solved_) known = sym::substitute(known, with);
    solved_[loop.index] = solution;
    const sym::Facts facts = facts_for();
    for (Expr& equation : equations_) equation = facts.simplify(sym::substitute(equation, with));
  }

  // `j in i - 2..i + 3` becomes an offset from its start, so that a cell need not look at every `i`.
  void straighten_windows() {
    for (size_t place = 0; place < loops_.size(); ++place) {
      const auto range = symbolic(loops_[place]);
      if (!range || !is_ragged(loops_[place], loops_) || (range->end - range->begin).uses_indices()) continue;
      const Expr offset = Expr::new_index(range->index.name());
      remove(place, range->begin + offset, {{offset, index(0), index(range->end - range->begin)}});
    }
  }

  // The terms that use a loop's index.
  Expr varying_part(Expr expr) const {
    Expr part = 0;
    for (const sym::Term& term : expr.terms()) {
      if (uses_any(index(sym::expr_of(term)), loops_)) part = part + sym::expr_of(term);
    }
    return part;
  }

  // `slope * index + varying == fixed`, with a positive slope.
  struct Candidate {
    size_t equation = 0, loop = 0;
    Expr slope, varying, fixed;
    std::optional<Expr>
        lowest;  // of `varying`, if that spans less than the slope: the index is then a quotient
    int64_t length = 0;
  };

  std::optional<Expr> lowest_within(Expr varying, Expr slope, const sym::Facts& facts) const {
    std::vector<sym::IndexRange> ranges;
    for (const Range& loop : loops_used_by(index(varying), loops_)) {
      if (!symbolic(loop) || is_ragged(loop, loops_)) return std::nullopt;
      ranges.push_back(*symbolic(loop));
    }
    const auto bounds = sym::bounds_of(varying, ranges, facts);
    if (!bounds || !facts.proves_less(bounds->highest - bounds->lowest, slope)) return std::nullopt;
    return bounds->lowest;
  }

  std::optional<Candidate> candidate(size_t equation, size_t place, const sym::Facts& facts) const {
    const auto range = symbolic(loops_[place]);
    auto linear = sym::linear_in(equations_[equation], loops_[place].index);
    if (!range || !linear || linear->slope == 0 || linear->slope.uses_indices()) return std::nullopt;
    if (facts.proves_less(linear->slope, 0)) linear = {-linear->slope, -linear->rest};
    if (!facts.proves_less(0, linear->slope)) return std::nullopt;

    Candidate found{equation, place, linear->slope, varying_part(linear->rest)};
    found.fixed = found.varying - linear->rest;
    found.lowest = lowest_within(found.varying, found.slope, facts);
    found.length = (range->end - range->begin).constant().value_or(std::numeric_limits<int64_t>::max());
    const auto depends = [&](const Range& other) { return is_ragged(other, {loops_[place]}); };
    if (!found.lowest && (std::ranges::any_of(loops_, depends) || may_guard_a_range(range->index)))
      return std::nullopt;
    return found;
  }

  // A range that reads data is guarded by those of the removed loops, so they must not use an inner index.
  bool may_guard_a_range(Expr own) const {
    const auto uses_it = [&](const Range& loop) {
      return substitute(loop.begin, solved_).uses(own) || substitute(loop.end, solved_).uses(own);
    };
    return std::ranges::any_of(removed_, uses_it) &&
           std::ranges::any_of(loops_, [](const Range& loop) { return !symbolic(loop); });
  }

  // Removes an index that follows from the cell alone. Failing that the longest, so that short sums are left.
  bool solve_one() {
    const sym::Facts facts = facts_for();
    const auto rank = [](const Candidate& each) { return std::pair(each.lowest.has_value(), each.length); };
    std::optional<Candidate> best;
    for (size_t equation = 0; equation < equations_.size(); ++equation) {
      for (size_t place = 0; place < loops_.size(); ++place) {
        const std::optional<Candidate> next = candidate(equation, place, facts);
        if (next && (!best || rank(*next) > rank(*best))) best = next;
      }
    }
    if (!best) return false;
    const Expr whole = best->fixed - best->lowest.value_or(best->varying);
    const Expr remainder = sym::mod(whole, best->slope);
    if (best->lowest) {
      equations_[best->equation] = best->varying - *best->lowest - remainder;
    } else {
      equations_.erase(equations_.begin() + static_cast<ptrdiff_t>(best->equation));
      divisibilities_.push_back(remainder);
    }
    remove(best->loop, sym::floordiv(whole, best->slope));
    return true;
  }

  // Splits an index that an equation divides into a quotient and a remainder.
  bool split_at(Expr expr, const sym::Facts& facts) {
    for (const sym::Term& term : expr.terms()) {
      for (const Expr factor : term.factors) {
        const sym::Atom& atom = *factor.atom();
        if (atom.kind != sym::Atom::Kind::FloorDiv && atom.kind != sym::Atom::Kind::Mod) continue;
        if (split_at(atom.left, facts) || split(atom, facts)) return true;
      }
    }
    return false;
  }

  bool split_one() {
    const sym::Facts facts = facts_for();
    const std::vector<Expr> equations = equations_;
    return std::ranges::any_of(equations, [&](Expr equation) { return split_at(equation, facts); });
  }

  bool split(const sym::Atom& division, const sym::Facts& facts) {
    const Expr varying = varying_part(division.left);
    const auto loop = std::ranges::find(loops_, varying, &Range::index);
    if (loop == loops_.end() || !symbolic(*loop) || division.right.uses_indices()) return false;
    const Expr divisor = division.right;
    const Expr offset = division.left - varying;
    const Expr begin = loop->begin.index() + offset;
    const Expr end = loop->end.index() + offset;
    Range quotient{Expr::new_index(varying.name()), index(sym::floordiv(begin, divisor)),
                   index(facts_.simplify(sym::ceildiv(end, divisor)))};
    // `h // (H // G)`, where G divides H.
    const sym::Atom* share = divisor.atom();
    if (share != nullptr && share->kind == sym::Atom::Kind::FloorDiv && begin == 0 && share->left == end &&
        facts.proves_less(0, share->right) && facts.proves_zero(sym::mod(end, share->right))) {
      quotient.end = index(share->right);
    } else if (!facts.proves_less(0, divisor)) {
      return false;
    }
    const Range remainder{Expr::new_index("r"), index(0), index(divisor)};
    remove(loop - loops_.begin(), divisor * quotient.index + remainder.index - offset, {quotient, remainder});
    return true;
  }

  const Contribution& contribution_;
  const Loops& cell_;
  const sym::Facts& facts_;
  Loops loops_, removed_;
  std::vector<Expr> equations_;       // each is 0
  std::vector<Expr> divisibilities_;  // so is each of these, but none is solved for an index
  std::vector<Value> data_equations_;
  sym::Substitution solved_;
};

}  // namespace

std::optional<Adjoint> gathered(const Contribution& contribution, const Loops& cell,
                                const sym::Facts& facts) {
  const Solver solver(contribution, cell, facts);
  return solver.is_solved() ? std::optional(solver.result()) : std::nullopt;
}

Adjoint gathered_in_scan(Contribution contribution, const Loops& cell, const sym::Facts& facts) {
  // These conditions are what makes the step that gives an earlier one than the step that takes.
  std::vector<Value> on_indices = conjuncts_of(contribution.adjoint.taken);
  std::erase_if(on_indices, [](Value condition) { return condition.has_reads(); });
  contribution.adjoint =
      contribution.adjoint.rewritten([&](Value value) { return guarded(value, all_of(on_indices)); });
  return Solver(contribution, cell, facts).result();
}

Update scattered(const Contribution& contribution) {
  // A loop that moves no subscript is summed first, which saves all but one of its additions to memory.
  Loops kept;
  Loops inner;
  for (const Range& loop : contribution.loops) {
    const auto is_moved = [&](Value subscript) { return subscript.uses(loop.index); };
    const auto depends = [&](const Range& other) { return is_ragged(other, {loop}); };
    const bool stays = std::ranges::any_of(contribution.subscripts, is_moved) ||
                       std::ranges::any_of(contribution.loops, depends);
    (stays ? kept : inner).push_back(loop);
  }
  Adjoint adjoint = summed(inner, contribution.adjoint);
  const Value condition = std::exchange(adjoint.taken, boolean(true));
  return {.ranges = kept,
          .subscripts = contribution.subscripts,
          .value = adjoint.masked(),
          .condition = condition,
          .combine = Update::Combine::Add};
}

}  // namespace tdslc::gradient
