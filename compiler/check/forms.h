// The faults that a definition has whatever its arguments: in its parameters, its attributes and its names.
#pragma once

#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/check/modules.h"

namespace tdslc::check {

// Parameters, results and attributes. The rest of the checker relies on these rules.
void check_form(Symbol symbol, Diagnostics& diagnostics);

// For functions that were never inlined, as no arguments are known for them: unknown names, and recursion.
void check_names(const Module& module, const std::set<const syntax::Definition*>& inlined,
                 Diagnostics& diagnostics);

}  // namespace tdslc::check
