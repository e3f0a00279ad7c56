// What the parameters of a function of tensors declare.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

enum class ParameterKind : uint8_t { Tensor, Scalar, Size, Type, Sequence };

// The parameter must have a type. An inout one is always a tensor.
ParameterKind kind_of(const syntax::Parameter& parameter);
// None for a scalar.
std::span<const Expression> extents_of(const syntax::Parameter& parameter);

// Whether a type's name is new in the function, and so a type variable.
bool is_type_variable(Symbol function, const syntax::Name& element);
// The names in an extent that are neither constants nor parameters: the sizes and packs that arguments bind.
std::vector<const Expression*> shape_variables(Symbol function, const Expression& extent);
// The first parameter that makes the function generic in a type or a rank, if there is one.
const syntax::Parameter* generic_parameter(Symbol function);

}  // namespace tdslc::check
