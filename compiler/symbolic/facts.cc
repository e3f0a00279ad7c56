#include "compiler/symbolic/facts.h"

#include <algorithm>

namespace tdslc::sym {
namespace {

// A sum of products of sizes, none of them subtracted.
bool is_plainly_nonnegative(Expr expr) {
  const auto is_size = [](Expr factor) { return factor.atom()->kind == Atom::Kind::Size; };
  return expr.constant_term() >= 0 && std::ranges::all_of(expr.terms(), [&](const Term& term) {
           return term.coefficient > 0 && std::ranges::all_of(term.factors, is_size);
         });
}

// Whether `a` is `b` plus a constant that is not negative.
bool is_shifted_up(Expr a, Expr b) {
  return a.constant_term() >= b.constant_term() &&
         std::ranges::equal(a.terms(), b.terms(), [](const Term& x, const Term& y) {
           return x.coefficient == y.coefficient && x.factors == y.factors;
         });
}

// a - b - gap, unless that overflows.
std::optional<Expr> difference(Expr a, Expr b, int64_t gap = 0) {
  try {
    return gap == 0 ? a - b : a - b - gap;
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

}  // namespace

void Facts::assume(Constraint constraint) {
  const auto is_same = [&](const Constraint& known) {
    return known.expr == constraint.expr && known.is_equality == constraint.is_equality;
  };
  if (std::ranges::none_of(constraints_, is_same)) constraints_.push_back(constraint);
}

void Facts::assume_nonnegative(Expr expr) {
  if (!is_plainly_nonnegative(expr)) assume({expr, false});
}

void Facts::assume_zero(Expr expr) {
  if (expr != Expr()) assume({expr, true});
}

void Facts::assume_range(Expr index, Expr begin, Expr end) {
  if (const auto above = difference(index, begin)) assume_nonnegative(*above);
  if (const auto below = difference(end, index, 1)) assume_nonnegative(*below);
}

bool Facts::proves_nonnegative(Expr expr) const {
  if (is_plainly_nonnegative(expr)) return true;
  if (std::ranges::any_of(constraints_,
                          [&](const Constraint& known) { return is_shifted_up(expr, known.expr); })) {
    return true;
  }
  const std::optional<Expr> opposite = difference(-1, expr);
  if (!opposite) return false;
  std::vector<Constraint> rest = constraints_;
  std::vector<Constraint> relevant = take_connected(rest, expr);
  relevant.insert(relevant.begin(), {*opposite, false});
  return refutes(relevant);
}

bool Facts::proves_zero(Expr expr) const { return proves_at_most(expr, 0) && proves_nonnegative(expr); }

bool Facts::proves_equal(Expr a, Expr b) const {
  return a == b || (proves_at_most(a, b) && proves_at_most(b, a));
}

bool Facts::proves_less(Expr a, Expr b) const {
  const std::optional<Expr> room = difference(b, a, 1);
  return room && proves_nonnegative(*room);
}

bool Facts::proves_at_most(Expr a, Expr b) const {
  const std::optional<Expr> room = difference(b, a);
  return room && proves_nonnegative(*room);
}

bool Facts::proves_in_range(Expr expr, Expr extent) const {
  return proves_nonnegative(expr) && proves_less(expr, extent);
}

bool Facts::is_contradictory() const {
  std::vector<Constraint> rest = constraints_;
  while (!rest.empty()) {
    if (refutes(take_connected(rest, rest.back().expr))) return true;
  }
  return false;
}

}  // namespace tdslc::sym
