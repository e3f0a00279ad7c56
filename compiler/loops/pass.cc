// One sweep's reductions as one tuple of states.
#include <algorithm>
#include <limits>

#include "compiler/loops/accumulator.h"
#include "compiler/loops/reduce.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;
using plan::Link;

namespace {

Value add(Value a, Value b) { return apply(Op::Add, {a, b}); }
Value subtract(Value a, Value b) { return apply(Op::Sub, {a, b}); }
Value multiply(Value a, Value b) { return apply(Op::Mul, {a, b}); }
Value divide(Value a, Value b) { return apply(Op::Div, {a, b}); }

Value is_minus_infinity(Value value) {
  return apply(Op::Equal, {value, number(value.type(), -std::numeric_limits<double>::infinity())});
}

// The pass's folds, and then a count of terms for each variance.
Folds with_counts(const Pass& pass) {
  Folds folds = pass.folds;
  for (const Link& link : pass.links) {
    if (link.kind != Link::Kind::Variance) continue;
    const Type type = link.dependence.type();
    folds.push_back({builtin_reducer(Reducer::Kind::Sum, type), {number(type, 1)}, {}});
  }
  return folds;
}

size_t first_state(const Folds& folds, size_t fold) {
  size_t state = 0;
  for (size_t k = 0; k < fold; ++k) state += folds[k].terms.size();
  return state;
}

// The places of the states that a link ties together.
struct Tied {
  size_t follower, leader, count;
};
Tied tied_by(const Pass& pass, const Link& link) {
  const auto earlier_counts = std::count_if(
      pass.links.data(), &link, [](const Link& other) { return other.kind == Link::Kind::Variance; });
  return {first_state(pass.folds, link.follower), first_state(pass.folds, link.leader),
          first_state(pass.folds, pass.folds.size()) + earlier_counts};
}

bool is_follower(const Pass& pass, size_t fold) {
  return std::ranges::count(pass.links, fold, &Link::follower) > 0;
}

}  // namespace

Value as_shift(Value maximum) {
  return select(is_minus_infinity(maximum), number(maximum.type(), 0), maximum);
}

Reducer tuple_of(const Folds& folds) {
  if (folds.size() == 1) return folds[0].reducer;
  Reducer tuple{.kind = Reducer::Kind::Custom, .name = "state"};
  const auto count = static_cast<int>(first_state(folds, folds.size()));
  for (const Fold& fold : folds) {
    Values left;
    Values right;
    for (const Value start : fold.reducer.start) {
      const auto place = static_cast<int>(tuple.start.size());
      left.push_back(variable(start.type(), place));
      right.push_back(variable(start.type(), count + place));
      tuple.start.push_back(start);
    }
    std::ranges::copy(merged(fold.reducer, left, right), std::back_inserter(tuple.merge));
  }
  return tuple;
}

Reducer Pass::reducer() const {
  Reducer tuple = tuple_of(with_counts(*this));
  const auto left = [&](size_t state) {
    return variable(tuple.start[state].type(), static_cast<int>(state));
  };
  const auto right = [&](size_t state) {
    return variable(tuple.start[state].type(), static_cast<int>(tuple.start.size() + state));
  };
  for (const Link& link : links) {
    const auto [follower, leader, count] = tied_by(*this, link);
    if (link.kind == Link::Kind::Exponential) {
      const Value shift = as_shift(tuple.merge[leader]);
      tuple.merge[follower] =
          add(multiply(left(follower), apply(Op::Exp, {subtract(left(leader), shift)})),
              multiply(right(follower), apply(Op::Exp, {subtract(right(leader), shift)})));
      continue;
    }
    const Value zero = tuple.start[count];
    const Value gap = subtract(divide(right(leader), right(count)), divide(left(leader), left(count)));
    const Value weight = multiply(left(count), divide(right(count), tuple.merge[count]));
    const Value has_both = both(apply(Op::Less, {zero, left(count)}), apply(Op::Less, {zero, right(count)}));
    tuple.merge[follower] =
        add(tuple.merge[follower], select(has_both, multiply(multiply(gap, weight), gap), zero));
  }
  return tuple;
}

Values Pass::reduce_piece(const Sweep& sweep) const {
  const Folds all = with_counts(*this);
  Values states(first_state(all, all.size()));
  const auto run = [&](const Folds& from, bool followers) {
    Folds chosen;
    std::vector<size_t> places;
    for (size_t fold = 0; fold < from.size(); ++fold) {
      if (is_follower(*this, fold) != followers) continue;
      chosen.push_back(from[fold]);
      for (size_t k = 0; k < from[fold].terms.size(); ++k) places.push_back(first_state(from, fold) + k);
    }
    const Values swept = chosen.empty() ? Values{} : sweep(chosen);
    for (size_t k = 0; k < places.size(); ++k) states[places[k]] = swept[k];
  };
  run(all, false);
  Replacements of_piece;
  for (const Link& link : links) {
    const Tied tied = tied_by(*this, link);
    of_piece[link.dependence] = link.kind == Link::Kind::Exponential
                                    ? as_shift(states[tied.leader])
                                    : divide(states[tied.leader], states[tied.count]);
  }
  run(with(of_piece).folds, true);
  return states;
}

Replacements Pass::finish(const Values& states, Value has_terms) const {
  Values finished = states;
  for (const Link& link : links) {
    if (link.kind != Link::Kind::Exponential) continue;
    const Tied tied = tied_by(*this, link);
    const Value not_a_number = number(link.dependence.type(), std::numeric_limits<double>::quiet_NaN());
    finished[tied.follower] =
        select(both(has_terms, is_minus_infinity(states[tied.leader])), not_a_number, states[tied.follower]);
  }
  Replacements values;
  for (const Fold& fold : folds) {
    for (const Value placeholder : fold.placeholders) {
      const Value value = finished[values.size()];
      values[placeholder] = value;
    }
  }
  return values;
}

std::vector<Pass> Pass::unlinked() const {
  std::vector<Pass> passes(links.empty() ? 1 : 2);
  for (size_t fold = 0; fold < folds.size(); ++fold)
    passes[is_follower(*this, fold) ? 1 : 0].folds.push_back(folds[fold]);
  return passes;
}

Pass Pass::with(const Replacements& known) const {
  Pass pass = *this;
  for (Fold& fold : pass.folds) {
    for (Value& term : fold.terms) term = tensor::replace(term, known);
  }
  return pass;
}

Values Pass::terms() const {
  Values all;
  for (const Fold& fold : folds) all.insert(all.end(), fold.terms.begin(), fold.terms.end());
  return all;
}

Values fold_points(Builder& builder, const Folds& folds, const Layout& layout) {
  const Reducer reducer = tuple_of(folds);
  std::vector<Values> terms;
  Values all;
  for (const Point& point : layout) {
    terms.push_back(at(point, Pass{folds}.terms()));
    all.insert(all.end(), terms.back().begin(), terms.back().end());
  }
  if (builder.variant().is_gpu()) builder.prefetch(all);
  Values states;
  for (size_t place = 0; place < layout.size(); ++place) {
    for (size_t k = 0; k < reducer.start.size(); ++k)
      terms[place][k] = select(layout[place].is_inside, terms[place][k], reducer.start[k]);
    states = states.empty() ? terms[place] : merged(reducer, states, terms[place]);
    for (Value& state : states) state = builder.evaluate(state);
  }
  return states;
}

Values merge_lanes(Builder& builder, const Folds& folds, const Values& states) {
  Values scalars;
  for (const Fold& fold : folds) {
    const auto first = states.begin() + std::ssize(scalars);
    std::ranges::copy(merge_lanes(builder, fold.reducer, Values(first, first + std::ssize(fold.terms))),
                      std::back_inserter(scalars));
  }
  return scalars;
}

}  // namespace tdslc::loops
