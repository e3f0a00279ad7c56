// Bracketed literals, and the functions on sequences.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// A literal whose rows are the items: scalars, or literals of one shape.
Operand make_literal(Context& context, const std::vector<Operand>& items, const Location& location);
Operand make_sequence(Context& context, std::span<const sym::Expr> items, bool is_untyped,
                      const Location& location);
// A literal's cell, as a balanced tree of choices. Out of bounds, it is the nearest cell.
Value cell_of(const Operand& literal, std::span<const Value> subscripts);

// The items of a sequence. Fails if the operand is none.
const std::vector<Operand>& items_of(const Operand& operand, const Location& location);

std::span<const std::string_view> sequence_function_names();
bool is_sequence_function(std::string_view name);
Operand call_sequence_function(Context& context, const std::string& name,
                               const std::vector<Object>& arguments, const Location& location);

}  // namespace tdslc::check
