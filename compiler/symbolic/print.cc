// Expressions as TDSL source.
#include <algorithm>
#include <limits>

#include "compiler/symbolic/expr.h"
#include "compiler/symbolic/integers.h"

namespace tdslc::sym {
namespace {

using Namer = std::function<std::string(Expr)>;

bool is_division(Expr expr) {
  const Atom* atom = expr.atom();
  return atom != nullptr && (atom->kind == Atom::Kind::FloorDiv || atom->kind == Atom::Kind::Mod);
}

std::string parenthesized_if(bool needed, const std::string& text) {
  return needed ? "(" + text + ")" : text;
}

std::string atom_text(Expr expr, const Namer& name_of) {
  if (expr.is_variable()) return name_of ? name_of(expr) : expr.name();
  const Atom& atom = *expr.atom();
  const std::string left = to_string(atom.left, name_of);
  const std::string right = to_string(atom.right, name_of);
  if (!is_division(expr)) return (atom.kind == Atom::Kind::Min ? "min(" : "max(") + left + ", " + right + ")";
  const bool left_is_sum = atom.left.terms().size() + (atom.left.constant_term() != 0 ? 1 : 0) > 1;
  const bool right_is_primary =
      atom.right.constant() || (atom.right.atom() != nullptr && !is_division(atom.right));
  return parenthesized_if(left_is_sum, left) + (atom.kind == Atom::Kind::Mod ? " % " : " // ") +
         parenthesized_if(!right_is_primary, right);
}

// Without its sign. A unary minus before it would bind more tightly than a division in it.
std::string term_text(const Term& term, bool follows_unary_minus, const Namer& name_of) {
  std::vector<Expr> factors = term.factors;
  std::ranges::stable_partition(factors, &Expr::uses_indices);
  std::string text = magnitude(term.coefficient) == 1 ? "" : std::to_string(magnitude(term.coefficient));
  for (const Expr factor : factors) {
    const bool needs_parentheses = is_division(factor) && (follows_unary_minus || !text.empty());
    text += (text.empty() ? "" : " * ") + parenthesized_if(needs_parentheses, atom_text(factor, name_of));
  }
  return text;
}

}  // namespace

std::string to_string(Expr expr, const Namer& name_of) {
  std::string text;
  const auto add = [&text](bool negative, const std::string& part) {
    if (text.empty()) {
      text = (negative ? "-" : "") + part;
    } else {
      text += (negative ? " - " : " + ") + part;
    }
  };
  int64_t constant = expr.constant_term();
  for (const Term& term : expr.terms()) {
    if (term.coefficient > 0) add(false, term_text(term, false, name_of));
  }
  if (text.empty() && constant > 0) {
    add(false, std::to_string(constant));
    constant = 0;
  }
  for (const Term& term : expr.terms()) {
    if (term.coefficient < 0) add(true, term_text(term, text.empty(), name_of));
  }
  if (constant == std::numeric_limits<int64_t>::min()) {  // its magnitude is no literal
    add(true, std::to_string(magnitude(constant + 1)) + " - 1");
  } else if (constant != 0 || text.empty()) {
    add(constant < 0, std::to_string(magnitude(constant)));
  }
  return text;
}

}  // namespace tdslc::sym
