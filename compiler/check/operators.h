// What the operators do to scalars and whole tensors.
#pragma once

#include <span>

#include "compiler/check/conversion.h"
#include "compiler/check/scope.h"

namespace tdslc::check {

Operand apply_unary(Context& context, syntax::Operator op, const Operand& operand, const Location& location);
// Any binary operator. For `and` and `or`, the caller has put the right side under the left.
Operand apply_binary(Context& context, syntax::Operator op, const Operand& left, const Operand& right,
                     const Location& location);
Operand choose(Context& context, const Operand& condition, const Operand& yes, const Operand& no,
               const Location& location);

// One operation on the operands, each converted to the given type.
Operand apply_in(Context& context, Op op, Typing typing, std::span<const Operand> operands,
                 const Location& location);

// Fails unless the operand is bool. `what` is "the condition of '?:'".
void expect_bool(const Operand& operand, const std::string& what, const Location& location);
// Fails if the type is complex. `what` is "'<'".
void expect_real(Typing typing, const std::string& what, const Location& location);

}  // namespace tdslc::check
