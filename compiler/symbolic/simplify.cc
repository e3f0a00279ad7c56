// Facts::simplify.
#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/symbolic/facts.h"

namespace tdslc::sym {
namespace {

using Kind = Atom::Kind;

bool is_polynomial(Expr expr) {
  return std::ranges::all_of(
      expr.terms(), [](const Term& term) { return std::ranges::all_of(term.factors, &Expr::is_variable); });
}

class Simplifier {
 public:
  explicit Simplifier(const Facts& facts) : facts_(facts) {}

  Expr simplify(Expr expr) {
    if (is_polynomial(expr)) return expr;
    if (const auto known = done_.find(expr); known != done_.end()) return known->second;
    if (const Atom* atom = expr.atom()) {
      return done_[expr] = operation(atom->kind, simplify(atom->left), simplify(atom->right));
    }
    Expr sum = expr.constant_term();
    for (const Term& term : expr.terms()) {
      Expr value = term.coefficient;
      for (const Expr factor : term.factors) value = value * simplify(factor);
      sum = sum + value;
    }
    return done_[expr] = recombine(sum);
  }

 private:
  Expr operation(Kind kind, Expr a, Expr b) {
    if (kind == Kind::FloorDiv || kind == Kind::Mod) {
      const Division result = divide(a, b);
      if (kind == Kind::FloorDiv) return result.quotient;
      return !result.remainder.constant() && facts_.proves_zero(mod(a, b)) ? Expr() : result.remainder;
    }
    if (facts_.proves_at_most(a, b)) return kind == Kind::Min ? a : b;
    if (facts_.proves_at_most(b, a)) return kind == Kind::Min ? b : a;
    return apply(kind, a, b);
  }

  // a // b and a % b.
  Division divide(Expr a, Expr b) {
    if (!facts_.proves_less(0, b)) return {floordiv(a, b), mod(a, b)};
    const auto [whole, rest] = divide_terms(a, b);
    for (const int64_t carry : {0, -1, 1}) {
      if (facts_.proves_in_range(rest - carry * b, b)) return {whole + carry, rest - carry * b};
    }
    // (4 * h + d) // 8 is h // 2 where 0 <= d < 4, and the same with sizes for the numbers.
    for (const Expr factor : common_factors(rest, b)) {
      const auto [high, low] = divide_terms(rest, factor);
      if (!facts_.proves_in_range(low, factor)) continue;
      const Division outer = divide(high, divide_terms(b, factor).quotient);
      return {whole + outer.quotient, outer.remainder * factor + low};
    }
    if (rest.complexity() > a.complexity()) return {floordiv(a, b), mod(a, b)};
    return {whole + floordiv(rest, b), mod(rest, b)};
  }

  // The proper divisors of `b` that divide a term of `a`.
  static std::set<Expr> common_factors(Expr a, Expr b) {
    std::set<Expr> found;
    if (b.terms().size() + (b.constant_term() != 0 ? 1 : 0) != 1) return found;
    const Term divisor = b.constant() ? Term{b.constant_term(), {}} : b.terms()[0];
    for (const Term& term : a.terms()) {
      Term common{std::gcd(term.coefficient, divisor.coefficient), {}};
      std::ranges::set_intersection(term.factors, divisor.factors, std::back_inserter(common.factors));
      found.insert(expr_of(common));
    }
    found.erase(1);
    found.erase(b);
    return found;
  }

  // Writes `b * (a // b)` as `a - a % b` where that is shorter: the remainder is zero, or cancels.
  Expr recombine(Expr expr) {
    for (const Term& term : expr.terms()) {
      for (const Expr factor : term.factors) {
        const Atom& atom = *factor.atom();
        if (atom.kind != Kind::FloorDiv) continue;
        const auto [multiple, rest] = divide_terms(expr, factor * atom.right);
        if (multiple == Expr() || !facts_.proves_less(0, atom.right)) continue;
        const Expr other = rest + multiple * (atom.left - operation(Kind::Mod, atom.left, atom.right));
        if (other.complexity() < expr.complexity()) return recombine(other);
      }
    }
    return expr;
  }

  const Facts& facts_;
  std::map<Expr, Expr> done_;
};

}  // namespace

Expr Facts::simplify(Expr expr) const {
  try {
    return Simplifier(*this).simplify(expr);
  } catch (const Overflow&) {
    return expr;
  }
}

}  // namespace tdslc::sym
