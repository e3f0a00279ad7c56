// Refutes conjunctions of constraints on indices and sizes.
#pragma once

#include <vector>

#include "compiler/symbolic/expr.h"

namespace tdslc::sym {

struct Constraint {
  Expr expr;
  bool is_equality = false;  // expr == 0, and otherwise expr >= 0
};

// Whether no values satisfy all the constraints; `false` means "not shown". Cases are split on the
// atoms of the first constraints first.
bool refutes(const std::vector<Constraint>& constraints);

// Moves out of `from` the constraints that share a variable with `expr`, or with one of those, and so on.
std::vector<Constraint> take_connected(std::vector<Constraint>& from, Expr expr);

}  // namespace tdslc::sym
