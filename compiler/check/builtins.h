// The built-in constants, casts and scalar functions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// A constant's value, or a Builtin for any built-in function or reducer.
std::optional<Object> find_builtin(const std::string& name);
const std::vector<std::string>& builtin_names();

// Any built-in function but einsum.
Operand call_builtin(Context& context, const std::string& name, const std::vector<Object>& arguments,
                     const Location& location);
Operand call_cast(Context& context, Type to, const std::vector<Object>& arguments, const Location& location);

}  // namespace tdslc::check
