// Statements that write to a tensor that is already defined. Each makes a new version of it.
#pragma once

#include "compiler/check/scope.h"

namespace tdslc::check {

// `y = value`
void overwrite_whole(Context& context, const syntax::Statement& statement, const Expression& target,
                     const Operand& value);
// Any update with subscripts, a condition, or an operator such as `+=`.
void check_update(Builder& builder, Frame& frame, const syntax::Statement& statement);

}  // namespace tdslc::check
