#include "compiler/gradient/adjoint.h"

#include <algorithm>
#include <numeric>

#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

Value signed_product(Op op, Value a, Value b) {
  const bool is_negative = (a.op() == Op::Neg) != (b.op() == Op::Neg);
  const Value product = apply(op, {a.op() == Op::Neg ? a[0] : a, b.op() == Op::Neg ? b[0] : b});
  return is_negative ? -product : product;
}

// The cotangent wherever the shared conditions hold, and the conditions that it adds to those.
struct Remainder {
  Adjoint adjoint;

  Remainder(const Adjoint& whole, const std::vector<Value>& shared) : adjoint(whole) {
    std::vector<Value> own = conjuncts_of(whole.taken);
    std::erase_if(own, [&](Value condition) { return std::ranges::count(shared, condition) > 0; });
    adjoint.taken = all_of(own);
  }

  bool is_everywhere() const { return adjoint.taken.is(1) && !adjoint.has_gaps; }
  Value where_taken() const {
    Adjoint inside = adjoint;
    inside.taken = boolean(true);
    return inside.masked();
  }
};

}  // namespace

Value operator+(Value a, Value b) {
  if (b.op() == Op::Neg) return apply(Op::Sub, {a, b[0]});
  return a.op() == Op::Neg ? apply(Op::Sub, {b, a[0]}) : apply(Op::Add, {a, b});
}

Value operator-(Value a, Value b) { return a + -b; }
Value operator-(Value a) { return apply(Op::Neg, {a}); }
Value operator*(Value a, Value b) { return signed_product(Op::Mul, a, b); }
Value operator/(Value a, Value b) { return signed_product(Op::Div, a, b); }

Value constant_like(Value other, double constant) { return number(other.type(), constant); }
Value equals(Value value, double constant) {
  return apply(Op::Equal, {value, constant_like(value, constant)});
}
Value or_zero(Value condition, Value value) { return select(condition, value, constant_like(value, 0)); }

std::vector<Value> conjuncts_of(Value condition) {
  return condition.is(1) ? std::vector<Value>() : flatten(condition, Op::And);
}

Value all_of(std::span<const Value> conjuncts) {
  return std::accumulate(conjuncts.begin(), conjuncts.end(), boolean(true), both);
}

bool uses_any(Value value, std::span<const Range> loops) {
  return std::ranges::any_of(loops, [&](const Range& loop) { return value.uses(loop.index); });
}

Value Adjoint::masked() const {
  if (is_masked) return value;
  if (!in_gap) return or_zero(taken, value);
  // Only a NaN is replaced, so that a 0 which is no gap keeps its own derivative.
  const Value is_spoilt = both(in_gap, apply(Op::IsNan, {value}));
  return or_zero(taken, select(is_spoilt, constant_like(value, 0), value));
}

Adjoint Adjoint::with_finite_slope(Value product) const {
  Adjoint result = *this;
  result.value = product;
  return result;
}

Adjoint Adjoint::with_slope(Value product) const {
  Adjoint result = with_finite_slope(product);
  if (has_gaps && !in_gap) result.in_gap = equals(value, 0);
  result.is_masked = taken.is(1) && !has_gaps;
  return result;
}

Adjoint Adjoint::only_where(Value condition) const {
  Adjoint result = *this;
  const std::vector<Value> known = conjuncts_of(taken);
  for (const Value conjunct : conjuncts_of(condition)) {
    if (std::ranges::count(known, conjunct) > 0) continue;
    result.taken = both(result.taken, conjunct);
    result.is_masked = false;
  }
  return result;
}

Adjoint operator+(const Adjoint& a, const Adjoint& b) {
  if (a.taken == b.taken && a.in_gap == b.in_gap) {
    return {a.value + b.value, a.taken, a.has_gaps && b.has_gaps, a.in_gap, a.is_masked && b.is_masked};
  }
  const std::vector<Value> of_b = conjuncts_of(b.taken);
  std::vector<Value> shared = conjuncts_of(a.taken);
  std::erase_if(shared, [&](Value condition) { return std::ranges::count(of_b, condition) == 0; });
  const Remainder left(a, shared);
  const Remainder right(b, shared);

  Adjoint sum{.taken = all_of(shared), .is_masked = shared.empty() || (a.is_masked && b.is_masked)};
  if (left.adjoint.taken == negated(right.adjoint.taken)) {
    sum.value = select(left.adjoint.taken, left.where_taken(), right.where_taken());
    sum.has_gaps = a.has_gaps || b.has_gaps;
  } else {
    sum.value = left.adjoint.masked() + right.adjoint.masked();
    sum.has_gaps = !left.is_everywhere() && !right.is_everywhere();
  }
  return sum;
}

}  // namespace tdslc::gradient
