// Subscripted tensors on the right of a statement.
#pragma once

#include <optional>

#include "compiler/check/scope.h"

namespace tdslc::check {

// x[i, j]
Operand evaluate_read(Context& context, const Expression& read);
// x[i - 1] ?? 0
Operand evaluate_default(Context& context, const Expression& expression);

// The rank of what is subscripted. Unknown for a scan's tensor whose definition has not been met.
std::optional<size_t> rank_of_subscripted(Context& context, const Expression& read);

}  // namespace tdslc::check
