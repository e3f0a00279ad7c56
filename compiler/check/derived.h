// Functions defined by `vjp` or `grad`. Such a function is inlined as the one with a body that it comes from,
// followed by one backward sweep for each derivation.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// Reports what is wrong in `def name = vjp(f, x)`. The functions below take definitions that have passed.
void check_derivation(Symbol derived, Diagnostics& diagnostics);

bool is_function_of_tensors(Symbol symbol);
// What a `vjp` or a `grad` differentiates.
Symbol primal_of(Symbol derived);
// Each takes any function of tensors.
Symbol body_of(Symbol function);
std::vector<std::string> result_names(Symbol function);

// Gives the tensor of a cotangent parameter, whose name, type and shape are those of `wanted`.
using CotangentSource = std::function<TensorId(const tensor::Tensor& wanted)>;

// check_body() for any function of tensors. The frame is that of its body, and holds distinct tensors.
std::vector<Operand> check_derived_body(Builder& builder, Frame& frame, Symbol function,
                                        const CotangentSource& cotangent);

// The results of a call of a derived function, in a new frame for its body.
std::vector<Operand> inline_derived(Context& caller, Frame& frame, Symbol function, const Expression& call);

}  // namespace tdslc::check
