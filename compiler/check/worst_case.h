// What becomes of a bound that could not be proved.
#pragma once

#include <cstdint>

#include "compiler/check/scope.h"

namespace tdslc::check {

struct Verdict {
  enum class Kind : uint8_t {
    Fails,      // for all sizes at which the place is reached
    OnEntry,    // holds exactly if `condition`, on sizes alone, does
    Undecided,  // must be checked where it is reached
  };
  Kind kind = Kind::Undecided;
  Value condition;
};

// Judges `slack >= 0` at the context's place, whose facts are given, by finding the point at which the
// slack is least.
Verdict judge(const Context& context, const sym::Facts& facts, sym::Expr slack);

}  // namespace tdslc::check
