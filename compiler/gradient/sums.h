// Sums of cotangents, shaped so that the gradient of a contraction is a contraction again.
#pragma once

#include <optional>

#include "compiler/gradient/writer.h"

namespace tdslc::gradient {

// The 16-bit type of both operands, if the value is a contraction of such.
std::optional<Type> narrow_type_of_contraction(Value value);

// The cotangent of each term of a sum, from that of the sum.
Adjoint share_of_term(Value sum, const Adjoint& adjoint);

// The sum of a cotangent over loops.
Adjoint summed(const Loops& loops, Adjoint adjoint);

}  // namespace tdslc::gradient
