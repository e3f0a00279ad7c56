// The derivatives of products, maxima and minima, of a reduction's terms or of those that meet in a cell.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/gradient/adjoint.h"

namespace tdslc::gradient {

// A further reduction over the same terms. It may use the tallies before it.
struct Tally {
  std::string name;
  tensor::Reducer::Kind kind = tensor::Reducer::Kind::Sum;
  std::function<Value(Value term, std::span<const Value> earlier)> of;
};

// What the slope of one term needs to know about all of them.
std::vector<Tally> tallies_for(tensor::Reducer::Kind kind);
Adjoint share_among(tensor::Reducer::Kind kind, const Adjoint& whole, Value term,
                    std::span<const Value> tallies);

}  // namespace tdslc::gradient
