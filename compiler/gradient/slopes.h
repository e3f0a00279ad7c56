// The derivative of each scalar operation.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "compiler/gradient/adjoint.h"

namespace tdslc::gradient {

// The operands whose changes move the node: none for a comparison, a rounding or an integer.
std::span<const Value> moving_operands(Value node);

// What a node's cotangent gives to each value under it. `result` equals the node, and may be cheaper. Not for
// reads and reductions. Throws an Obstacle without an origin.
std::vector<std::pair<Value, Adjoint>> shares_of(Value node, Value result, const Adjoint& adjoint);

}  // namespace tdslc::gradient
