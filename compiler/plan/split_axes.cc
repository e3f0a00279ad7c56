#include "compiler/plan/split_axes.h"

#include <set>

#include "compiler/optimize/cost.h"

#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

// Shorter than this, the last axis would not fill a vector.
constexpr double kShortestLastAxis = 8;

void add_divisors(sym::Expr expr, sym::Expr index, std::set<sym::Expr>& divisors) {
  for (const sym::Term& term : expr.terms()) {
    for (const sym::Expr factor : term.factors) {
      if (factor.is_variable() || !factor.uses(index)) continue;
      const sym::Atom& atom = *factor.atom();
      const bool divides = atom.kind == sym::Atom::Kind::FloorDiv || atom.kind == sym::Atom::Kind::Mod;
      if (divides && atom.left == index && !atom.right.uses_indices()) divisors.insert(atom.right);
      add_divisors(atom.left, index, divisors);
    }
  }
}

// The axis as an outer and an inner one, if the group divides its index by a factor of its extent.
std::optional<std::pair<Axis, Axis>> halves_of(const Group& group, const Axis& axis) {
  std::set<sym::Expr> divisors;
  for (const Group::Member& member : group.members) {
    for (const Value node :
         postorder(values_of({member.output}), [&](Value v) { return v.uses(axis.index); })) {
      if (node.op() == Op::Index) add_divisors(node.index(), axis.index, divisors);
    }
  }
  for (const sym::Expr divisor : divisors) {
    const sym::Expr quotient = sym::divide_terms(axis.extent, divisor).quotient;
    const bool is_too_short = &axis == &group.axes.back() && optimize::typical(divisor) < kShortestLastAxis;
    if (quotient * divisor != axis.extent || divisor.constant().value_or(2) < 2 || is_too_short) continue;
    const std::string& name = axis.index.name();
    return std::pair(Axis{sym::Expr::new_index(name + "_outer"), quotient},
                     Axis{sym::Expr::new_index(name), divisor});
  }
  return std::nullopt;
}

}  // namespace

Group with_split_axes(const Function& function, Group group) {
  constexpr size_t kMostAxes = 24;
  for (size_t place = 0; place < group.axes.size() && group.axes.size() < kMostAxes;) {
    const auto halves = halves_of(group, group.axes[place]);
    if (!halves) {
      ++place;
      continue;
    }
    const auto& [outer, inner] = *halves;
    const sym::Substitution split = {{group.axes[place].index, outer.index * inner.extent + inner.index}};
    group.axes[place] = inner;
    group.axes.insert(group.axes.begin() + static_cast<ptrdiff_t>(place), outer);

    sym::Facts facts = function.entry_facts();
    for (const Axis& axis : group.axes) facts.assume_range(axis.index, 0, axis.extent);
    const auto simplify_index = [&](Value node) {
      return node.op() == Op::Index ? index(facts.simplify(node.index())) : node;
    };
    for (Group::Member& member : group.members) {
      for (Value* value : values_of(member.output))
        *value = rewrite(substitute(*value, split), simplify_index);
    }
  }
  return group;
}

}  // namespace tdslc::plan
