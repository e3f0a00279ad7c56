#include "compiler/gradient/reducers.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

using Kind = Reducer::Kind;
using Earlier = std::span<const Value>;

// True for every term if the extreme is NaN, so that a NaN goes on to the gradient where it can.
Value reaches(Kind kind, Value term, Value extreme) {
  return negated(kind == Kind::Max ? apply(Op::Less, {term, extreme}) : apply(Op::Less, {extreme, term}));
}

Value one_if(Value condition, Value like) { return or_zero(condition, constant_like(like, 1)); }

}  // namespace

std::vector<Tally> tallies_for(Kind kind) {
  if (kind == Kind::Sum) return {};
  if (kind != Kind::Prod) {
    return {{"extreme", kind, [](Value term, Earlier) { return term; }},
            {"ties", Kind::Sum,
             [kind](Value term, Earlier found) { return one_if(reaches(kind, term, found[0]), term); }}};
  }
  return {{"nonzero", Kind::Prod,
           [](Value term, Earlier) { return select(equals(term, 0), constant_like(term, 1), term); }},
          {"zeros", Kind::Sum, [](Value term, Earlier) { return one_if(equals(term, 0), term); }},
          // This is 0, but it has the slope that a second derivative needs.
          {"nought", Kind::Sum, [](Value term, Earlier) { return or_zero(equals(term, 0), term); }}};
}

Adjoint share_among(Kind kind, const Adjoint& whole, Value term, std::span<const Value> tallies) {
  if (kind == Kind::Sum) return whole;
  if (kind != Kind::Prod)
    return whole.with_finite_slope(whole.value / tallies[1]).only_where(reaches(kind, term, tallies[0]));
  const Value is_zero = equals(term, 0);
  const Value other_zeros = tallies[1] - one_if(is_zero, term);
  const Value other_nonzero = select(is_zero, tallies[0], tallies[0] / term);
  const Value other_nought = tallies[2] - or_zero(is_zero, term);
  const Value others = select(equals(other_zeros, 0), other_nonzero,
                              or_zero(equals(other_zeros, 1), other_nonzero * other_nought));
  return whole.with_slope(whole.value * others);
}

}  // namespace tdslc::gradient
