// Numbers as they are written, and arithmetic on untyped constants.
#pragma once

#include <optional>
#include <span>

#include "compiler/check/object.h"

namespace tdslc::check {

Operand parse_number(const Expression& number);

// Exactly, or with an error if the result needs more than 64 bits. Nothing if either is no untyped integer
// constant, or the operator gives no integer.
std::optional<Operand> fold_integers(syntax::Operator op, const Operand& left, const Operand& right,
                                     const Location& location);

// An operation on untyped values: on f64 and c128 constants, it is done now.
Value apply_untyped(Op op, std::vector<Value> operands);

}  // namespace tdslc::check
