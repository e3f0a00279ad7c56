// Integer expressions over indices and sizes, in one interned normal form: a sorted sum of products of
// atoms. Equal normal forms are the same pointer. Every order depends on structure and on the order in
// which variables were made, never on addresses, so that output is the same on every run.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/base/error.h"

namespace tdslc::sym {

// Arithmetic on expressions is exact. It throws this where a coefficient would not fit in 64 bits.
class Overflow : public UserError {
 public:
  Overflow() : UserError("error: an expression of sizes or indices does not fit in 64 bits") {}
};

struct ExprNode;
struct Term;
struct Atom;

class Expr {
 public:
  Expr();  // 0
  // NOLINTNEXTLINE(google-explicit-constructor): `i + 1` should read as it does in mathematics.
  Expr(int64_t constant);

  // A new variable, different from every other. A size is known before a call starts, and is not negative.
  static Expr new_index(std::string name);
  static Expr new_size(std::string name);

  // The value is constant_term() plus the sum of terms().
  std::span<const Term> terms() const;
  int64_t constant_term() const;

  std::optional<int64_t> constant() const;
  const Atom* atom() const;  // null unless the expression is exactly one atom
  bool is_variable() const;
  const std::string& name() const;  // of a variable

  std::span<const Expr> variables() const;  // sorted; stored with the node, so cheap
  bool uses(Expr variable) const;
  bool uses_indices() const;   // false if it is made of sizes and constants alone
  int64_t complexity() const;  // about the number of atoms in its printed form

  // Structural, not numeric: for maps and for a stable order. Variables sort by age.
  bool operator==(const Expr& other) const = default;
  std::strong_ordering operator<=>(const Expr& other) const;
  size_t hash() const;

 private:
  friend struct ExprNode;
  explicit Expr(const ExprNode& node) : node_(&node) {}
  const ExprNode* node_;
};

struct Atom {
  enum class Kind : uint8_t { Size, Index, FloorDiv, Mod, Min, Max };
  Kind kind = Kind::Size;
  std::string name;  // of a variable
  int64_t id = 0;    // of a variable
  Expr left, right;  // of an operation
};

struct Term {
  int64_t coefficient = 1;
  std::vector<Expr> factors;  // each is one atom; sorted; a power repeats its atom
};

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
// Both round down, and give 0 for a divisor of 0. `c * (a // c) + a % c` is recombined to `a` for a
// constant c other than 0.
Expr floordiv(Expr a, Expr b);
Expr mod(Expr a, Expr b);
Expr ceildiv(Expr a, Expr b);  // for b > 0
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
Expr product(std::span<const Expr> factors);

Expr expr_of(const Term& term);
// The operation of an atom that is no variable, on other operands.
Expr apply(Atom::Kind kind, Expr left, Expr right);

// `a` as `b * quotient + remainder`, by long division of polynomials: (H * D + d, D) gives H and d.
struct Division {
  Expr quotient, remainder;
};
Division divide_terms(Expr a, Expr b);

// Replaces variables, all at once.
using Substitution = std::map<Expr, Expr>;
Expr substitute(Expr expr, const Substitution& with);

// `expr` as `slope * variable + rest`, where neither part uses the variable.
struct Linear {
  Expr slope, rest;
};
std::optional<Linear> linear_in(Expr expr, Expr variable);

// Wraps, as the language's integers do.
int64_t evaluate(Expr expr, const std::function<int64_t(Expr variable)>& value_of);

// As TDSL source, with the fewest parentheses. Variables print their own names unless `name_of` is given.
std::string to_string(Expr expr, const std::function<std::string(Expr variable)>& name_of = {});

}  // namespace tdslc::sym

template <>
struct std::hash<tdslc::sym::Expr> {
  size_t operator()(const tdslc::sym::Expr& expr) const { return expr.hash(); }
};
