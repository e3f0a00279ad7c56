// Tests a loop's invariant conditions once, before it.
#pragma once

#include <functional>

#include "compiler/loops/builder.h"

namespace tdslc::loops {

// Branches on a scalar condition. In `holds`, that and each of its conjuncts are the constant true.
void unswitch(Builder& builder, Value condition, const std::function<void()>& holds,
              const std::function<void()>& otherwise = {});

// Where every read whose subscripts hold data, and whose guard does not use the index, is in bounds.
Value gathers_are_in_bounds(const Values& values, sym::Expr index);

}  // namespace tdslc::loops
