// Running error bounds: how far from the reference's value another correct evaluation may lie.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "compiler/tensor/scalar.h"

namespace tdslc::interpret {

struct Doubt {
  // A distance. An integer, a bool, an infinity or a NaN has 0, or is unknown.
  double radius = 0;
  // What a sum adds to the radius of this term, as it may move a factor across the term's narrowing cast.
  // Infinite if the term has an infinite factor.
  double slack = 0;
  // A sum whose terms are not all of one sign, or a multiple of one: an infinite factor that moves into it
  // gives NaN.
  bool is_mixed_sum = false;

  bool is_certain() const { return radius == 0; }
  bool is_unknown() const { return std::isinf(radius); }
};

constexpr Doubt kUnknown = {INFINITY};

struct Doubted {
  tensor::Scalar value;
  Doubt doubt;
};

// For any operation from Select on. `type` is the result's, and `operand_type` that of the first operand.
Doubt doubt_of(tensor::Op op, Type type, Type operand_type, std::span<const Doubted> operands,
               const tensor::Scalar& result);

// For a value that the reference took, where the other might have been taken.
Doubt doubt_of_choice(Type type, const Doubted& taken, const Doubted& other);

// For a sum of floats or complex values, in any order.
class DoubtOfSum {
 public:
  void add(const Doubted& term);
  // The terms of an update with duplicates are not blocked, and may be flushed.
  Doubt total(Type type, const tensor::Scalar& sum, bool is_blocked = true) const;

 private:
  int64_t terms_ = 0;
  double magnitude_ = 0, radius_ = 0;
  bool has_nan_ = false, has_infinite_factor_ = false;
  bool are_positive_ = true, are_negative_ = true;
};

// For a product of floats or complex values, which may overflow or underflow in another order.
class DoubtOfProduct {
 public:
  void add(const Doubted& factor);
  Doubt total(Type type, Doubt in_order) const;

 private:
  double growth_ = 1, decay_ = 1;
};

// Whether a correct evaluation may give `got`.
bool admits(const Doubted& wanted, const tensor::Scalar& got);

}  // namespace tdslc::interpret
