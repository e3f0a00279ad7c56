// Calls of imported C++ functions in generated code.
#pragma once

#include <string>
#include <vector>

#include "compiler/loops/program.h"
#include "compiler/tensor/foreign.h"

namespace tdslc::emit {

// A lambda that calls exactly this overload.
std::string foreign_lambda(const tensor::ForeignFunction& function);

// The functions that the program's kernels call, each once.
std::vector<const tensor::ForeignFunction*> foreign_functions_in(const loops::Program& program);

// The `#include` lines that a target's programs need for them.
std::string foreign_includes(const std::vector<loops::Program>& programs, Target target);

// Throws a UserError if the program's target cannot call one of them.
void require_callable(const loops::Program& program);
// Throws the UserError that says that the function does not run on the target.
[[noreturn]] void refuse_foreign(const tensor::ForeignFunction& function, Target target);

}  // namespace tdslc::emit
