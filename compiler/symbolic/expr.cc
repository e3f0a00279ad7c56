#include "compiler/symbolic/expr.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "compiler/symbolic/integers.h"
#include "compiler/symbolic/node.h"

namespace tdslc::sym {
namespace {

using Kind = Atom::Kind;

Expr operation(Kind kind, Expr left, Expr right) { return ExprNode::of_atom({kind, "", 0, left, right}); }

void append_scaled(std::vector<Term>& terms, Expr expr, int64_t scale) {
  if (scale == 0) return;
  for (const Term& term : expr.terms()) terms.push_back({exact_mul(term.coefficient, scale), term.factors});
}

// a + scale * b, without recombining.
Expr plain_sum(Expr a, Expr b, int64_t scale) {
  if (b == Expr()) return a;
  if (a == Expr() && scale == 1) return b;
  const int64_t constant = exact_add(a.constant_term(), exact_mul(b.constant_term(), scale));
  if (a.constant() && b.constant()) return constant;
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  append_scaled(terms, a, 1);
  append_scaled(terms, b, scale);
  return ExprNode::of_sum(std::move(terms), constant);
}

Expr plain_product(Expr a, Expr b) {
  if (a.constant()) return plain_sum(Expr(), b, a.constant_term());
  if (b.constant()) return plain_sum(Expr(), a, b.constant_term());
  std::vector<Term> terms;
  append_scaled(terms, a, b.constant_term());
  append_scaled(terms, b, a.constant_term());
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back();
      term.coefficient = exact_mul(x.coefficient, y.coefficient);
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors));
    }
  }
  return ExprNode::of_sum(std::move(terms), exact_mul(a.constant_term(), b.constant_term()));
}

bool has_factor(Expr expr, Kind kind) {
  return std::ranges::any_of(expr.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](Expr factor) { return factor.atom()->kind == kind; });
  });
}

bool has_terms_of(Expr expr, Expr part) {
  return std::ranges::all_of(part.terms(), [&](const Term& wanted) {
    return std::ranges::any_of(expr.terms(), [&](const Term& term) {
      return term.coefficient == wanted.coefficient && term.factors == wanted.factors;
    });
  });
}

// Turns `m * c * (a // c) + m * (a % c)` into `m * a`.
Expr recombined(Expr expr) {
  if (!has_factor(expr, Kind::Mod) || !has_factor(expr, Kind::FloorDiv)) return expr;
  for (const Term& term : expr.terms()) {
    for (size_t i = 0; i < term.factors.size(); ++i) {
      const Atom& atom = *term.factors[i].atom();
      if (atom.kind != Kind::Mod || !atom.right.constant()) continue;
      Term others = term;
      others.factors.erase(others.factors.begin() + static_cast<std::ptrdiff_t>(i));
      const Expr multiple = expr_of(others);
      try {
        const Expr whole = plain_product(atom.right, floordiv(atom.left, atom.right));
        if (!has_terms_of(expr, plain_product(multiple, plain_sum(whole, whole.constant_term(), -1))))
          continue;
        const Expr zero = plain_sum(plain_sum(atom.left, whole, -1), term.factors[i], -1);
        return recombined(plain_sum(expr, plain_product(multiple, zero), 1));
      } catch (const Overflow&) {
        continue;  // a quotient too large to write is not in the sum
      }
    }
  }
  return expr;
}

// A dividend as `c * whole + scale * part + offset`, where scale divides c and 0 <= offset < scale.
struct Dividend {
  Expr whole, part;
  int64_t scale = 1, offset = 0;
};

Dividend split_dividend(Expr a, int64_t c) {
  std::vector<Term> whole;
  std::vector<Term> part;
  int64_t scale = c;
  for (const Term& term : a.terms()) {
    if (term.coefficient % c == 0) {
      whole.push_back({term.coefficient / c, term.factors});
    } else {
      part.push_back(term);
      scale = std::gcd(scale, term.coefficient);
    }
  }
  for (Term& term : part) term.coefficient /= scale;
  const int64_t rest = floor_remainder(a.constant_term(), c);
  return {ExprNode::of_sum(std::move(whole), floor_quotient(a.constant_term(), c)),
          ExprNode::of_sum(std::move(part), rest / scale), scale, rest % scale};
}

// (x // b + k) // c is (x + b * k) // (b * c), for positive constants b and c.
Expr quotient_by_constant(Expr a, int64_t c) {
  if (a.terms().size() == 1 && a.terms()[0].coefficient == 1 && a.terms()[0].factors.size() == 1) {
    const Atom& inner = *a.terms()[0].factors[0].atom();
    int64_t both = 0;
    if (inner.kind == Kind::FloorDiv && inner.right.constant() &&
        !__builtin_mul_overflow(inner.right.constant_term(), c, &both)) {
      return floordiv(inner.left + inner.right * a.constant_term(), both);
    }
  }
  return operation(Kind::FloorDiv, a, c);
}

Expr extreme(Kind kind, Expr a, Expr b) {
  if (a.terms().size() == b.terms().size() && has_terms_of(a, b)) {
    return (a.constant_term() < b.constant_term()) == (kind == Kind::Min) ? a : b;
  }
  const auto absorbs = [kind](Expr outer, Expr inner) {
    const Atom* atom = outer.atom();
    return atom != nullptr && atom->kind == kind && (atom->left == inner || atom->right == inner);
  };
  if (absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  return a > b ? operation(kind, a, b) : operation(kind, b, a);
}

std::optional<Term> exact_quotient(const Term& a, const Term& b) {
  if (a.coefficient % b.coefficient != 0 || !std::ranges::includes(a.factors, b.factors)) return std::nullopt;
  Term quotient{a.coefficient / b.coefficient, {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors));
  return quotient;
}

int64_t evaluate_atom(Expr expr, const std::function<int64_t(Expr)>& value_of) {
  if (expr.is_variable()) return value_of(expr);
  const Atom& atom = *expr.atom();
  const int64_t left = evaluate(atom.left, value_of);
  const int64_t right = evaluate(atom.right, value_of);
  if (atom.kind == Kind::FloorDiv) return floor_quotient(left, right);
  if (atom.kind == Kind::Mod) return floor_remainder(left, right);
  return atom.kind == Kind::Min ? std::min(left, right) : std::max(left, right);
}

}  // namespace

Expr operator+(Expr a, Expr b) { return recombined(plain_sum(a, b, 1)); }
Expr operator-(Expr a, Expr b) { return recombined(plain_sum(a, b, -1)); }
Expr operator-(Expr a) { return plain_sum(Expr(), a, -1); }
Expr operator*(Expr a, Expr b) { return recombined(plain_product(a, b)); }

Expr floordiv(Expr a, Expr b) {
  if (a == Expr() || b == Expr()) return {};
  const std::optional<int64_t> c = b.constant();
  if (!c) return operation(Kind::FloorDiv, a, b);
  if (*c < 0) return floordiv(-a, -b);
  const Dividend split = split_dividend(a, *c);
  if (split.part.constant()) return split.whole;
  return split.whole + quotient_by_constant(split.part, *c / split.scale);
}

Expr mod(Expr a, Expr b) {
  if (a == Expr() || b == Expr()) return {};
  const std::optional<int64_t> c = b.constant();
  if (!c) {
    if (a.atom() != nullptr && a.atom()->kind == Kind::Mod && a.atom()->right == b) return a;
    const Expr rest = divide_terms(a, b).remainder;
    if (rest == Expr()) return {};
    return operation(Kind::Mod, rest.complexity() < a.complexity() ? rest : a, b);
  }
  if (*c < 0) return -mod(-a, -b);
  const Dividend split = split_dividend(a, *c);
  if (split.part.constant()) return split.offset;
  return operation(Kind::Mod, split.part, *c / split.scale) * split.scale + split.offset;
}

Expr ceildiv(Expr a, Expr b) { return floordiv(a + b - 1, b); }
Expr min(Expr a, Expr b) { return extreme(Kind::Min, a, b); }
Expr max(Expr a, Expr b) { return extreme(Kind::Max, a, b); }

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr factor : factors) result = result * factor;
  return result;
}

Expr expr_of(const Term& term) {
  return term.factors.empty() ? Expr(term.coefficient) : ExprNode::of_sum({term}, 0);
}

Expr apply(Kind kind, Expr left, Expr right) {
  switch (kind) {
    case Kind::FloorDiv:
      return floordiv(left, right);
    case Kind::Mod:
      return mod(left, right);
    case Kind::Min:
    case Kind::Max:
      return extreme(kind, left, right);
    default:
      throw InternalError("a variable is no operation");
  }
}

Division divide_terms(Expr a, Expr b) {
  if (b == Expr()) return {Expr(), a};
  if (const std::optional<int64_t> c = b.constant()) {
    std::vector<Term> terms;
    for (const Term& term : a.terms()) {
      if (term.coefficient % *c == 0) terms.push_back({term.coefficient / *c, term.factors});
    }
    const Expr quotient = ExprNode::of_sum(std::move(terms), floor_quotient(a.constant_term(), *c));
    return {quotient, plain_sum(a, plain_product(quotient, b), -1)};
  }
  // Each step replaces a term by later ones in the order of terms, so this ends.
  Division result{Expr(), a};
  for (bool changed = true; changed;) {
    changed = false;
    for (const Term& term : result.remainder.terms()) {
      if (const std::optional<Term> step = exact_quotient(term, b.terms()[0])) {
        result = {plain_sum(result.quotient, expr_of(*step), 1),
                  plain_sum(result.remainder, plain_product(expr_of(*step), b), -1)};
        changed = true;
        break;
      }
    }
  }
  return result;
}

Expr substitute(Expr expr, const Substitution& with) {
  if (std::ranges::none_of(expr.variables(), [&](Expr variable) { return with.contains(variable); }))
    return expr;
  if (expr.is_variable()) return with.at(expr);
  if (const Atom* atom = expr.atom()) {
    return apply(atom->kind, substitute(atom->left, with), substitute(atom->right, with));
  }
  std::vector<Term> terms;
  int64_t constant = expr.constant_term();
  for (const Term& term : expr.terms()) {
    Expr value = substitute(term.factors[0], with);
    for (size_t i = 1; i < term.factors.size(); ++i)
      value = plain_product(value, substitute(term.factors[i], with));
    append_scaled(terms, value, term.coefficient);
    constant = exact_add(constant, exact_mul(value.constant_term(), term.coefficient));
  }
  return recombined(ExprNode::of_sum(std::move(terms), constant));
}

std::optional<Linear> linear_in(Expr expr, Expr variable) {
  if (!expr.uses(variable)) return Linear{Expr(), expr};
  const Division split = divide_terms(expr, variable);
  if (split.quotient.uses(variable) || split.remainder.uses(variable)) return std::nullopt;
  return Linear{split.quotient, split.remainder};
}

int64_t evaluate(Expr expr, const std::function<int64_t(Expr variable)>& value_of) {
  int64_t sum = expr.constant_term();
  for (const Term& term : expr.terms()) {
    int64_t value = term.coefficient;
    for (const Expr factor : term.factors) value = wrapping_mul(value, evaluate_atom(factor, value_of));
    sum = wrapping_add(sum, value);
  }
  return sum;
}

}  // namespace tdslc::sym
