// Binds a call's arguments to the parameters, type variables, packs and sizes of a function of tensors.
#pragma once

#include <optional>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// Fills the callee's frame. Both lists have an entry for each parameter, empty where it takes its default.
void bind_arguments(Builder& builder, Frame& callee, const std::vector<const Expression*>& written,
                    const std::vector<std::optional<Object>>& arguments);

// An argument in its parameter's element type, which it must have unless it is untyped.
Operand passed_as(Context& context, const Operand& argument, Type type, const syntax::Parameter& parameter,
                  const Location& location);

}  // namespace tdslc::check
