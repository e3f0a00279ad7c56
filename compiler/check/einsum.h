// einsum("ik,kj->ij", a, b), in NumPy's notation.
#pragma once

#include "compiler/check/scope.h"

namespace tdslc::check {

// Defines a temporary, in a context without indices.
Operand evaluate_einsum(Context& context, const Expression& call);

}  // namespace tdslc::check
