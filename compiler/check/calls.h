// Calls, each of which is inlined.
#pragma once

#include <optional>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// A call inside an expression.
Operand evaluate_call(Context& context, const Expression& call);

// A cast, a built-in function or a function of scalars.
Operand call_on_scalars(Context& context, const Object& function, const std::vector<Object>& arguments,
                        const Location& location);
// The body of a function of scalars or of a reducer. A missing argument takes its default. Whole tensors are
// taken cell by cell.
Operand inline_formula(Context& context, Symbol function, const std::vector<std::optional<Object>>& arguments,
                       const Location& location);

// The function of tensors that the expression calls, if it is such a call.
std::optional<Symbol> tensor_function_called(Context& context, const Expression& expression);
// Gives its results. A call that is all of a statement's right side may update inout arguments.
std::vector<Operand> call_tensor_function(Context& context, Symbol function, const Expression& call,
                                          bool may_update);

// The argument for each parameter, by position and by name; null for one that is left out. Those
// that fit no parameter are an error, unless `further` takes them.
std::vector<const Expression*> match_arguments(const syntax::Definition& function, const Expression& call,
                                               std::vector<const Expression*>* further = nullptr);

}  // namespace tdslc::check
