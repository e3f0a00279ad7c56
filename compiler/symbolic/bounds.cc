// bounds_of: removes indices from the last to the first, each by an end of its range where the expression is
// monotonic in it, and by interval arithmetic elsewhere.
#include <algorithm>
#include <ranges>

#include "compiler/symbolic/facts.h"

namespace tdslc::sym {
namespace {

using Kind = Atom::Kind;

// A sign, or a direction of change: 1 is never negative, -1 never positive, 0 both, and none unknown.
using Sign = std::optional<int>;

Sign sum_of(Sign a, Sign b) {
  if (!a || !b || *a * *b < 0) return std::nullopt;
  return *a != 0 ? a : b;
}

Sign product_of(Sign a, Sign b) { return a && b ? Sign(*a * *b) : std::nullopt; }

// Removes one index. The signs that it relies on are of expressions without that index, or of the value at
// the point being bounded, so the facts may say more about the index than its range does.
class Eliminator {
 public:
  Eliminator(const Facts& facts, const IndexRange& range, bool& exact)
      : facts_(facts), range_(range), exact_(exact) {}

  std::optional<Expr> bound(Expr expr, bool upper) {
    if (!expr.uses(range_.index)) return expr;
    if (const Sign rising = direction(expr)) {
      return substitute(expr, {{range_.index, (*rising > 0) == upper ? range_.end - 1 : range_.begin}});
    }
    exact_ = false;
    if (const Atom* atom = expr.atom()) return bound_operation(*atom, upper);
    Expr sum = expr.constant_term();
    for (const Term& term : expr.terms()) {
      const auto [fixed, moving] = split(term);
      const Sign sign = moving.empty() ? 1 : sign_of(fixed);
      const std::optional<Expr> part = sign ? bound_product(moving, (*sign > 0) == upper) : std::nullopt;
      if (!part) return std::nullopt;
      sum = sum + fixed * *part;
    }
    return sum;
  }

 private:
  std::optional<Expr> bound_product(const std::vector<Expr>& factors, bool upper) {
    if (factors.size() == 1) return bound(factors[0], upper);
    Expr result = 1;
    for (const Expr factor : factors) {
      const std::optional<Expr> part = bound(factor, upper);
      if (!part || !facts_.proves_nonnegative(factor)) return std::nullopt;
      result = result * (upper ? *part : max(*part, 0));
    }
    return result;
  }

  std::optional<Expr> bound_operation(const Atom& atom, bool upper) {
    if (atom.kind == Kind::Min || atom.kind == Kind::Max) {
      const std::optional<Expr> left = bound(atom.left, upper);
      const std::optional<Expr> right = bound(atom.right, upper);
      if (left && right) return apply(atom.kind, *left, *right);
      if ((atom.kind == Kind::Min) != upper) return std::nullopt;
      return left ? left : right;
    }
    if (!facts_.proves_nonnegative(atom.right)) return std::nullopt;
    if (atom.kind == Kind::Mod) return upper ? bound(max(atom.right - 1, 0), true) : Expr();
    if (atom.right.uses(range_.index)) {
      if (!facts_.proves_nonnegative(atom.left)) return std::nullopt;
      return upper ? bound(atom.left, true) : Expr();
    }
    const std::optional<Expr> left = bound(atom.left, upper);
    return left ? std::optional(floordiv(*left, atom.right)) : std::nullopt;
  }

  Sign direction(Expr expr) const {
    if (!expr.uses(range_.index)) return 0;
    if (expr.is_variable()) return 1;
    if (const Atom* atom = expr.atom()) {
      if (atom->kind == Kind::Min || atom->kind == Kind::Max) {
        return sum_of(direction(atom->left), direction(atom->right));
      }
      if (atom->kind == Kind::Mod || atom->right.uses(range_.index)) return std::nullopt;
      return product_of(direction(atom->left), sign_of(atom->right));
    }
    std::map<Expr, Expr> slopes;
    for (const Term& term : expr.terms()) {
      const auto [fixed, moving] = split(term);
      if (moving.size() > 1) return std::nullopt;
      if (!moving.empty()) slopes[moving[0]] = slopes[moving[0]] + fixed;
    }
    Sign result = 0;
    for (const auto& [factor, slope] : slopes)
      result = sum_of(result, product_of(direction(factor), sign_of(slope)));
    return result;
  }

  Sign sign_of(Expr expr) const {
    if (const std::optional<int64_t> constant = expr.constant()) return *constant >= 0 ? 1 : -1;
    if (facts_.proves_nonnegative(expr)) return 1;
    return facts_.proves_at_most(expr, 0) ? Sign(-1) : std::nullopt;
  }

  // The part of a term without the index, and the factors with it.
  std::pair<Expr, std::vector<Expr>> split(const Term& term) const {
    Term fixed{term.coefficient, {}};
    std::vector<Expr> moving;
    for (const Expr factor : term.factors)
      (factor.uses(range_.index) ? moving : fixed.factors).push_back(factor);
    return {expr_of(fixed), moving};
  }

  const Facts& facts_;
  const IndexRange& range_;
  bool& exact_;
};

}  // namespace

std::optional<Bounds> bounds_of(Expr expr, std::span<const IndexRange> ranges, const Facts& facts) {
  Bounds bounds{expr, expr, true};
  Facts inside = facts;
  for (const IndexRange& range : ranges) {
    const bool is_dependent = std::ranges::any_of(ranges, [&](const IndexRange& other) {
      return range.begin.uses(other.index) || range.end.uses(other.index);
    });
    if (is_dependent && !inside.proves_less(range.begin, range.end)) bounds.exact = false;
    inside.assume_range(range.index, range.begin, range.end);
  }
  try {
    for (const IndexRange& range : std::views::reverse(ranges)) {
      Eliminator eliminator(inside, range, bounds.exact);
      const std::optional<Expr> lowest = eliminator.bound(bounds.lowest, false);
      const std::optional<Expr> highest = eliminator.bound(bounds.highest, true);
      if (!lowest || !highest) return std::nullopt;
      bounds.lowest = *lowest;
      bounds.highest = *highest;
    }
  } catch (const Overflow&) {
    return std::nullopt;
  }
  bounds.lowest = inside.simplify(bounds.lowest);
  bounds.highest = inside.simplify(bounds.highest);
  return bounds;
}

}  // namespace tdslc::sym
