// Polynomials in numbered unknowns: the prover's working form, which is neither interned nor simplified.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace tdslc::sym {

// A product of unknowns, by its number in a Monomials table. Number 0 is the empty product.
using Monomial = int;

class Polynomial {
 public:
  using Terms = std::vector<std::pair<Monomial, int64_t>>;

  Polynomial() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): `p - 1` should read as it does in mathematics.
  Polynomial(int64_t constant) : Polynomial(Terms{{0, constant}}) {}
  explicit Polynomial(Terms terms);
  static Polynomial of(Monomial monomial) { return Polynomial(Terms{{monomial, 1}}); }

  const Terms& terms() const { return terms_; }  // sorted, and none is zero
  bool has(Monomial monomial) const;
  bool is_constant() const { return terms_.empty() || terms_.back().first == 0; }
  auto operator<=>(const Polynomial& other) const = default;

 private:
  Terms terms_;
};

// These throw Overflow.
Polynomial operator+(const Polynomial& a, const Polynomial& b);
Polynomial operator-(const Polynomial& a, const Polynomial& b);

class Monomials {
 public:
  Monomials() { product_of({}); }

  Monomial new_unknown();
  Monomial product_of(std::vector<Monomial> unknowns);
  std::vector<Monomial> factors_of(Monomial monomial) const { return factors_[monomial]; }  // sorted
  size_t degree(Monomial monomial) const { return factors_[monomial].size(); }
  size_t size() const { return factors_.size(); }

  Polynomial multiply(const Polynomial& a, const Polynomial& b);
  // The terms of `a` that the highest term of `b` divides, divided by it. A constant is rounded up.
  Polynomial rough_quotient(const Polynomial& a, const Polynomial& b);

 private:
  std::vector<std::vector<Monomial>> factors_;
  std::map<std::vector<Monomial>, Monomial> numbers_;
};

}  // namespace tdslc::sym
