// Checks a function of tensors on its own, with symbolic sizes: what an export is.
#pragma once

#include <optional>
#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/check/modules.h"
#include "compiler/tensor/function.h"

namespace tdslc::check {

// The function must not be generic. Gives nothing if it has errors. Adds the functions it calls to `called`.
std::optional<tensor::Function> check_entry(Symbol function, Diagnostics& diagnostics,
                                            std::set<const syntax::Definition*>& called);

// Reports the errors in a constant's value.
void check_constant(Symbol constant, Diagnostics& diagnostics, std::set<const syntax::Definition*>& called);

}  // namespace tdslc::check
