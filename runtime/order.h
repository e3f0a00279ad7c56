// Chooses among the orders in which an export can take a chain of contractions.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace tdsl {

// A sum of products of extents, or the largest int64_t if it is more. In integers, so that the scratch query
// and the call cannot round differently.
template <class Products = std::initializer_list<std::initializer_list<int64_t>>>
int64_t work(const Products& products) {
  int64_t total = 0;
  for (const auto& factors : products) {
    int64_t product = 1;
    for (const int64_t factor : factors) {
      if (__builtin_mul_overflow(product, factor < 0 ? 0 : factor, &product)) product = INT64_MAX;
    }
    if (__builtin_add_overflow(total, product, &total)) return INT64_MAX;
  }
  return total;
}

// The number, from 1, of the first order with the least work.
template <class Works = std::initializer_list<int64_t>>
int cheapest(const Works& works) {
  int best = 0;
  int number = 0;
  int64_t least = 0;
  for (const int64_t each : works) {
    if (++number > 1 && each >= least) continue;
    best = number;
    least = each;
  }
  return best;
}

}  // namespace tdsl
