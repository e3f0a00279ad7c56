// Every atom, and every product of atoms, is an unknown of a linear system. What an atom means is added as
// constraints, case by case where needed. What a product means is added by multiplying constraints.
#include "compiler/symbolic/prover.h"

#include <algorithm>
#include <set>

#include "compiler/base/flat_table.h"
#include "compiler/symbolic/linear.h"
#include "compiler/symbolic/polynomial.h"

namespace tdslc::sym {
namespace {

constexpr int64_t kBudget = 3'000'000;  // entries of rows visited: a few milliseconds
constexpr size_t kMostRows = 200;
constexpr int kRoundsOfProducts = 3;

struct System {
  std::vector<Polynomial> nonnegative, zero;
};

// An atom whose meaning takes a case split: a minimum, a maximum, or a division by what is not constant.
struct Choice {
  bool is_division = false;
  Polynomial left, right;
  Polynomial value;      // the extreme, or the quotient
  Polynomial remainder;  // of a division
};

void add_new(std::vector<Polynomial>& rows, Polynomial row) {
  if (std::ranges::find(rows, row) == rows.end()) rows.push_back(std::move(row));
}

class Prover {
 public:
  bool refutes(const std::vector<Constraint>& constraints) {
    for (const Constraint& constraint : constraints) {
      Polynomial row = convert(constraint.expr);
      (constraint.is_equality ? given_.zero : given_.nonnegative).push_back(std::move(row));
    }
    if (is_linearly_infeasible(given_)) return true;
    if (choices_.empty() && products_in(given_).empty()) return false;
    for (const Choice& division : constant_divisions_) bound_quotient(given_, division);
    return refutes(given_, 0);
  }

 private:
  Polynomial convert(Expr expr) {
    Polynomial sum = expr.constant_term();
    for (const Term& term : expr.terms()) {
      Polynomial value = term.coefficient;
      for (const Expr factor : term.factors) value = monomials_.multiply(value, convert_atom(factor));
      sum = sum + value;
    }
    return sum;
  }

  Polynomial convert_atom(Expr expr) {
    if (const auto known = atoms_.find(expr); known != atoms_.end()) return known->second;
    const Atom& atom = *expr.atom();
    Polynomial value;
    if (expr.is_variable()) {
      value = new_unknown();
      if (atom.kind == Atom::Kind::Size) given_.nonnegative.push_back(value);
    } else if (atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max) {
      value = convert_extreme(atom);
    } else {
      const Choice division = convert_division(atom.left, atom.right);
      value = atom.kind == Atom::Kind::Mod ? division.remainder : division.value;
    }
    return atoms_[expr] = value;
  }

  Polynomial convert_extreme(const Atom& atom) {
    const Choice choice{false, convert(atom.left), convert(atom.right), new_unknown(), {}};
    for (const Polynomial& operand : {choice.left, choice.right}) {
      given_.nonnegative.push_back(atom.kind == Atom::Kind::Min ? operand - choice.value
                                                                : choice.value - operand);
    }
    choices_.push_back(choice);
    return choice.value;
  }

  Choice convert_division(Expr left, Expr right) {
    if (const auto known = divisions_.find({left, right}); known != divisions_.end()) return known->second;
    Choice division{true, convert(left), convert(right), new_unknown(), {}};
    if (right.constant()) {  // positive, in normal form
      division.remainder = division.left - monomials_.multiply(division.right, division.value);
      given_.nonnegative.push_back(division.remainder);
      given_.nonnegative.push_back(division.right - 1 - division.remainder);
      constant_divisions_.push_back(division);
    } else {
      division.remainder = new_unknown();
      choices_.push_back(division);
    }
    return divisions_[{left, right}] = division;
  }

  Polynomial new_unknown() { return Polynomial::of(monomials_.new_unknown()); }

  bool refutes(const System& system, size_t next_choice) {
    if (is_linearly_infeasible(system)) return true;
    if (next_choice < choices_.size() && budget_ > 0) {
      const Choice& choice = choices_[next_choice];
      return choice.is_division ? refutes_division(system, choice, next_choice + 1)
                                : refutes_extreme(system, choice, next_choice + 1);
    }
    return refutes_by_products(system);
  }

  bool refutes_extreme(const System& system, const Choice& extreme, size_t next_choice) {
    return std::ranges::all_of(std::vector{extreme.left, extreme.right}, [&](const Polynomial& operand) {
      System chosen = system;
      chosen.zero.push_back(extreme.value - operand);
      return refutes(chosen, next_choice);
    });
  }

  bool refutes_division(const System& system, const Choice& division, size_t next_choice) {
    const Polynomial& divisor = division.right;
    const Polynomial& remainder = division.remainder;
    const Polynomial identity = division.left - monomials_.multiply(divisor, division.value) - remainder;

    System positive = system;
    positive.nonnegative.insert(positive.nonnegative.end(),
                                {divisor - 1, remainder, divisor - 1 - remainder});
    positive.zero.push_back(identity);
    if (!is_linearly_infeasible(positive)) {
      bound_quotient(positive, division);
      if (!refutes(positive, next_choice)) return false;
    }

    System zero = system;
    zero.zero.insert(zero.zero.end(), {divisor, division.value, remainder});
    if (!refutes(zero, next_choice)) return false;

    System negative = system;
    negative.nonnegative.insert(negative.nonnegative.end(),
                                {-1 - divisor, 0 - remainder, remainder - divisor - 1});
    negative.zero.push_back(identity);
    return refutes(negative, next_choice);
  }

  // For a positive divisor. Products of constraints cannot round, so bounds such as `t // S <= M - 1` are
  // guessed from the multiples of the divisor in each constraint, and then proved.
  void bound_quotient(System& system, const Choice& division) {
    std::set<Polynomial> guesses = {0, monomials_.rough_quotient(division.left, division.right)};
    for (const Polynomial& row : system.nonnegative) {
      guesses.insert(monomials_.rough_quotient(row + 1, division.right));
    }
    for (const Polynomial& row : system.zero) {
      guesses.insert(monomials_.rough_quotient(row, division.right));
      guesses.insert(monomials_.rough_quotient(0 - row, division.right));
    }
    for (const Polynomial& guess : guesses) {
      if (guess.has(division.value.terms()[0].first)) continue;
      const Polynomial excess = division.left - monomials_.multiply(guess, division.right);
      if (implies(system, excess)) {
        add_new(system.nonnegative, division.value - guess);
      } else if (implies(system, -1 - excess)) {
        add_new(system.nonnegative, guess - 1 - division.value);
      }
    }
    if (!division.right.is_constant() && implies_with_signs(system, division.left)) {
      add_new(system.nonnegative, division.value);
      add_new(system.nonnegative, division.left - division.value);
    }
  }

  bool refutes_by_products(const System& base) {
    System system = base;
    std::set<Monomial> done;
    std::map<Monomial, int> lowest;
    for (int round = 0; round < kRoundsOfProducts && budget_ > 0; ++round) {
      const size_t done_before = done.size();
      for (const Monomial product : products_in(system)) {
        if (system.nonnegative.size() + system.zero.size() > kMostRows) break;
        if (done.insert(product).second) multiply_bounds(base, product, lowest, system);
      }
      if (done.size() == done_before) break;
      if (is_linearly_infeasible(system)) return true;
    }
    if (done.empty()) return false;
    for (const Monomial product : products_in(base)) multiply_pairs(base, product, system);
    return is_linearly_infeasible(system);
  }

  // Multiplies each constraint on one factor of a product by the other factors.
  void multiply_bounds(const System& base, Monomial product, std::map<Monomial, int>& lowest, System& into) {
    const std::vector<Monomial> factors = monomials_.factors_of(product);
    for (size_t i = 0; i < factors.size(); ++i) {
      std::vector<Monomial> others = factors;
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
      int least = 1;
      for (const Monomial other : others) {
        if (!lowest.contains(other)) lowest[other] = lower_bound(base, other);
        least = std::min(least, lowest[other]);
      }
      const Polynomial cofactor = Polynomial::of(monomials_.product_of(others));
      for (const Polynomial& row : base.zero) {
        if (row.has(factors[i])) add_new(into.zero, monomials_.multiply(row, cofactor));
      }
      if (least < 0) continue;
      add_new(into.nonnegative, cofactor - least);
      for (const Polynomial& row : base.nonnegative) {
        if (row.has(factors[i])) add_new(into.nonnegative, monomials_.multiply(row, cofactor - least));
      }
    }
  }

  void multiply_pairs(const System& base, Monomial product, System& into) {
    const std::vector<Monomial> factors = monomials_.factors_of(product);
    if (factors.size() != 2) return;
    if (factors[0] == factors[1]) add_new(into.nonnegative, Polynomial::of(product));
    for (const Polynomial& a : base.nonnegative) {
      for (const Polynomial& b : base.nonnegative) {
        if (a.has(factors[0]) && b.has(factors[1]) && into.nonnegative.size() < kMostRows) {
          add_new(into.nonnegative, monomials_.multiply(a, b));
        }
      }
    }
  }

  // 1 or 0, or -1 if the unknown may be negative.
  int lower_bound(const System& system, Monomial unknown) {
    if (implies(system, Polynomial::of(unknown) - 1)) return 1;
    return implies(system, Polynomial::of(unknown)) ? 0 : -1;
  }

  bool implies(System system, const Polynomial& nonnegative) {
    system.nonnegative.push_back(-1 - nonnegative);
    return is_linearly_infeasible(system);
  }

  // Also knows that a product of factors that are not negative is not negative.
  bool implies_with_signs(System system, const Polynomial& nonnegative) {
    for (const auto& [monomial, coefficient] : nonnegative.terms()) {
      const auto has_sign = [&](Monomial factor) { return implies(system, Polynomial::of(factor)); };
      if (monomials_.degree(monomial) > 1 && std::ranges::all_of(monomials_.factors_of(monomial), has_sign)) {
        system.nonnegative.push_back(Polynomial::of(monomial));
      }
    }
    return implies(std::move(system), nonnegative);
  }

  std::set<Monomial> products_in(const System& system) const {
    std::set<Monomial> products;
    for (const auto* rows : {&system.nonnegative, &system.zero}) {
      for (const Polynomial& row : *rows) {
        for (const auto& [monomial, coefficient] : row.terms()) {
          if (monomials_.degree(monomial) > 1) products.insert(monomial);
        }
      }
    }
    return products;
  }

  bool is_linearly_infeasible(const System& system) {
    if (budget_ <= 0) return false;
    const auto dense = [&](const std::vector<Polynomial>& polynomials) {
      std::vector<Row> rows(polynomials.size(), Row(monomials_.size()));
      for (size_t i = 0; i < rows.size(); ++i) {
        for (const auto& [monomial, coefficient] : polynomials[i].terms()) rows[i][monomial] = coefficient;
      }
      return rows;
    };
    return is_infeasible(dense(system.nonnegative), dense(system.zero), budget_);
  }

  Monomials monomials_;
  std::map<Expr, Polynomial> atoms_;
  std::map<std::pair<Expr, Expr>, Choice> divisions_;
  std::vector<Choice> choices_;  // operands first
  std::vector<Choice> constant_divisions_;
  System given_;
  int64_t budget_ = kBudget;
};

}  // namespace

bool refutes(const std::vector<Constraint>& constraints) {
  // A kernel's variants ask many of the same questions.
  static auto& answers = *new FlatTable<std::pair<std::vector<Constraint>, bool>>;
  size_t hash = 0;
  for (const Constraint& each : constraints) hash = 31 * hash + each.expr.hash();
  const auto is_alike = [](const Constraint& a, const Constraint& b) {
    return a.expr == b.expr && a.is_equality == b.is_equality;
  };
  const auto is_same = [&](const auto& each) {
    return std::ranges::equal(each.first, constraints, is_alike);
  };
  if (const auto* known = answers.find(hash, is_same)) return known->second;

  bool answer = false;
  try {
    answer = Prover().refutes(constraints);
  } catch (const Overflow&) {
    answer = false;
  }
  answers.add(hash, {constraints, answer});
  return answer;
}

std::vector<Constraint> take_connected(std::vector<Constraint>& from, Expr expr) {
  std::vector<Constraint> taken;
  std::set<Expr> reached(expr.variables().begin(), expr.variables().end());
  const auto is_apart = [&](const Constraint& constraint) {
    return !constraint.expr.constant() &&
           std::ranges::none_of(constraint.expr.variables(),
                                [&](Expr variable) { return reached.contains(variable); });
  };
  while (true) {
    const auto near = std::ranges::stable_partition(from, is_apart);
    if (near.empty()) return taken;
    for (const Constraint& constraint : near) {
      reached.insert(constraint.expr.variables().begin(), constraint.expr.variables().end());
      taken.push_back(constraint);
    }
    from.erase(near.begin(), near.end());
  }
}

}  // namespace tdslc::sym
