// The rules by which values of different types meet, and are converted.
#pragma once

#include <span>
#include <string>

#include "compiler/check/scope.h"

namespace tdslc::check {

struct Typing {
  Type type = Type::I64;
  bool is_untyped = false;
};

// A bool as the untyped 0 or 1 that it is in arithmetic. Anything else stays.
Operand as_number(const Operand& operand);
// The type that an operand has if it meets no other.
Type default_type(const Operand& operand);

// The widened type in which an operation on these works.
Typing arithmetic_type(std::span<const Operand> operands, const Location& location);
// The same, for an operation that needs floats. `what` names it: "'/'".
Typing float_type(std::span<const Operand> operands, const std::string& what, const Location& location);
// The type of a choice between them.
Typing shared_type(std::span<const Operand> operands, const Location& location);
// Whole tensors must have equal shapes, and scalars go with any.
Shape common_shape(const Context& context, std::span<const Operand> operands, const Location& location);
bool equal_shapes(const sym::Facts& facts, const Shape& a, const Shape& b);

// The value in another type. An untyped integer must fit it.
Value converted(Context& context, const Operand& operand, Type to, const Location& location);
// As an assignment converts. `target` is "'y'".
Value assigned(Context& context, const Operand& operand, Type to, const std::string& target,
               const Location& location);
// As a cast converts: an integer wraps.
Value cast_value(Context& context, const Operand& operand, Type to);
// In its default type.
Operand typed(Context& context, const Operand& operand, const Location& location);

// "write f32(x[i])"
std::string cast_advice(const Operand& operand, Type to);

}  // namespace tdslc::check
