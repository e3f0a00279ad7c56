#include "compiler/symbolic/polynomial.h"

#include <algorithm>
#include <iterator>

#include "compiler/symbolic/integers.h"

namespace tdslc::sym {

Polynomial::Polynomial(Terms terms) {
  std::ranges::sort(terms);
  terms_.reserve(terms.size());
  for (const auto& [monomial, coefficient] : terms) {
    if (!terms_.empty() && terms_.back().first == monomial) {
      terms_.back().second = exact_add(terms_.back().second, coefficient);
    } else {
      terms_.emplace_back(monomial, coefficient);
    }
  }
  std::erase_if(terms_, [](const auto& term) { return term.second == 0; });
}

bool Polynomial::has(Monomial monomial) const {
  return std::ranges::any_of(terms_, [&](const auto& term) { return term.first == monomial; });
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  Polynomial::Terms terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Polynomial(std::move(terms));
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) {
  Polynomial::Terms terms = a.terms();
  for (const auto& [monomial, coefficient] : b.terms())
    terms.emplace_back(monomial, exact_mul(coefficient, -1));
  return Polynomial(std::move(terms));
}

Monomial Monomials::new_unknown() { return product_of({static_cast<Monomial>(size())}); }

Monomial Monomials::product_of(std::vector<Monomial> unknowns) {
  std::ranges::sort(unknowns);
  const auto [place, is_new] = numbers_.emplace(unknowns, static_cast<Monomial>(size()));
  if (is_new) factors_.push_back(std::move(unknowns));
  return place->second;
}

Polynomial Monomials::multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial::Terms terms;
  for (const auto& [x, x_coefficient] : a.terms()) {
    for (const auto& [y, y_coefficient] : b.terms()) {
      Monomial both = x + y;  // right if either is the empty product
      if (x != 0 && y != 0) {
        std::vector<Monomial> unknowns = factors_[x];
        unknowns.insert(unknowns.end(), factors_[y].begin(), factors_[y].end());
        both = product_of(std::move(unknowns));
      }
      terms.emplace_back(both, exact_mul(x_coefficient, y_coefficient));
    }
  }
  return Polynomial(std::move(terms));
}

Polynomial Monomials::rough_quotient(const Polynomial& a, const Polynomial& b) {
  if (b.terms().empty()) return {};
  const auto [divisor, scale] =
      std::ranges::max(b.terms(), {}, [&](const auto& term) { return degree(term.first); });
  Polynomial::Terms terms;
  for (const auto& [monomial, coefficient] : a.terms()) {
    if (!std::ranges::includes(factors_[monomial], factors_[divisor])) continue;
    const bool is_exact = floor_remainder(coefficient, scale) == 0;
    if (!is_exact && monomial != divisor) continue;
    std::vector<Monomial> rest;
    std::ranges::set_difference(factors_[monomial], factors_[divisor], std::back_inserter(rest));
    terms.emplace_back(product_of(std::move(rest)), floor_quotient(coefficient, scale) + (is_exact ? 0 : 1));
  }
  return Polynomial(std::move(terms));
}

}  // namespace tdslc::sym
