// sum[k](...), the other built-in reducers, and the user's own.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

std::span<const std::string_view> reducer_names();

Operand evaluate_reduction(Context& context, const Expression& reduction);

// The sum of a term over the ranges.
Operand sum_over(Context& context, const std::vector<tensor::Range>& ranges, const Operand& term,
                 const Location& location);

}  // namespace tdslc::check
