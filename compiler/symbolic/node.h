// The interned storage behind Expr.
#pragma once

#include <optional>
#include <vector>

#include "compiler/symbolic/expr.h"

namespace tdslc::sym {

struct ExprNode {
  std::vector<Term> terms;
  int64_t constant = 0;
  std::optional<Atom> atom;  // if set, the one term is this node itself
  std::vector<Expr> variables;
  bool uses_indices = false;
  int64_t complexity = 0;
  size_t hash = 0;

  static Expr of_atom(Atom atom);
  // Each term's factors must be sorted. The terms may come in any order, and may repeat or be zero.
  static Expr of_sum(std::vector<Term> terms, int64_t constant);
};

// The order of the terms of a sum: higher degrees first. Multiplying both sides by an atom keeps it.
std::strong_ordering compare_factors(const std::vector<Expr>& a, const std::vector<Expr>& b);

}  // namespace tdslc::sym
