// The cotangent of one scalar, with what keeps a branch that was not taken from turning 0 into NaN.
#pragma once

#include <span>
#include <vector>

#include "compiler/tensor/value.h"

namespace tdslc::gradient {

using tensor::Op;
using tensor::Range;
using tensor::TensorId;
using tensor::Value;

// These keep a negation outermost, where a sum or a difference absorbs it.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator-(Value a);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
// A constant of the other value's type.
Value constant_like(Value other, double constant);
Value equals(Value value, double constant);
Value or_zero(Value condition, Value value);

std::vector<Value> conjuncts_of(Value condition);  // none for `true`
Value all_of(std::span<const Value> conjuncts);
bool uses_any(Value value, std::span<const Range> loops);

struct Adjoint {
  Value value;                          // of the scalar's widened type
  Value taken = tensor::boolean(true);  // elsewhere the cotangent is 0, whatever the value says
  // `taken` may also hold where the scalar feeds nothing that was taken: to know would take a reduction. The
  // cotangent is 0 there, so every 0 is treated as such a gap.
  bool has_gaps = false;
  Value in_gap;           // where the value was 0 before it met a slope; none if it has met none
  bool is_masked = true;  // the value is the cotangent everywhere

  Value masked() const;
  // With another value: this one times a finite factor, or times any.
  Adjoint with_finite_slope(Value product) const;
  Adjoint with_slope(Value product) const;
  Adjoint only_where(Value condition) const;

  template <typename Rewrite>
  Adjoint rewritten(const Rewrite& rewrite) const {
    return {rewrite(value), rewrite(taken), has_gaps, in_gap ? rewrite(in_gap) : in_gap, is_masked};
  }
};

Adjoint operator+(const Adjoint& a, const Adjoint& b);

}  // namespace tdslc::gradient
