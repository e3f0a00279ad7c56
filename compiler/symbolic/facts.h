// What is known about indices and sizes at one place in a program, and what follows from it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "compiler/symbolic/expr.h"
#include "compiler/symbolic/prover.h"

namespace tdslc::sym {

// A conjunction, cheap to copy. Proofs are sound but not complete: `false` means "not proved". They take
// sizes as not negative, and arithmetic as exact. Their work is bounded, and they never throw Overflow.
class Facts {
 public:
  void assume_nonnegative(Expr expr);
  void assume_zero(Expr expr);
  void assume_range(Expr index, Expr begin, Expr end);  // begin <= index < end

  bool proves_nonnegative(Expr expr) const;
  bool proves_zero(Expr expr) const;
  bool proves_equal(Expr a, Expr b) const;
  bool proves_less(Expr a, Expr b) const;
  bool proves_at_most(Expr a, Expr b) const;
  bool proves_in_range(Expr expr, Expr extent) const;  // 0 <= expr < extent
  bool is_contradictory() const;

  // An equal expression, without the divisions, remainders, minima and maxima that the facts decide:
  // `(h * D + d) // D` is `h` where 0 <= d < D.
  Expr simplify(Expr expr) const;

  // Small values for every variable, which satisfy the facts and make `expr` negative.
  std::optional<std::map<Expr, int64_t>> counterexample(Expr expr) const;

 private:
  void assume(Constraint constraint);

  std::vector<Constraint> constraints_;
};

// An index that takes the values begin <= index < end.
struct IndexRange {
  Expr index, begin, end;
};

// Bounds that no longer use the given indices, and hold wherever all of those are in range. Later ranges
// may use earlier indices. `exact` says that both are reached if no range is empty; it is
// false where a range is empty for only some values of earlier indices.
struct Bounds {
  Expr lowest, highest;
  bool exact = false;
};
std::optional<Bounds> bounds_of(Expr expr, std::span<const IndexRange> ranges, const Facts& facts);

}  // namespace tdslc::sym
