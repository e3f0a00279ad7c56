// Evaluates expressions to the objects that they stand for.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

Object evaluate(Context& context, const Expression& expression);
// A scalar or a whole tensor.
Operand evaluate_operand(Context& context, const Expression& expression);
// `what` is "a subscript".
Operand evaluate_scalar(Context& context, const Expression& expression, const std::string& what);
// An integer scalar, as i64.
Value evaluate_integer(Context& context, const Expression& expression, const std::string& what);
sym::Expr evaluate_size(Context& context, const Expression& expression);
Shape evaluate_shape(Context& context, std::span<const Expression> extents);
Type evaluate_type(Context& context, const syntax::Name& name);

Operand expect_operand(const Object& object, const Location& location);
void expect_scalar(const Operand& operand, const std::string& what, const Location& location);
sym::Expr expect_size(const Operand& operand, const Location& location);

// What a name means where it is subscripted or called. An index of that name, which could be neither, is
// passed over.
Object look_up_applied(Context& context, const Expression& name);

// The definition that a name or a module's member refers to, if it is one and nothing hides it.
std::optional<Symbol> find_symbol(const Module& module, const Expression& expression);

}  // namespace tdslc::check
