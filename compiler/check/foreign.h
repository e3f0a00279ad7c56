// Imports from C++ headers, and calls of their functions.
#pragma once

#include <deque>
#include <vector>

#include "compiler/check/header.h"
#include "compiler/check/scope.h"

namespace tdslc::check {

// What a name of an import stands for. The modules that hold it are added to `modules`.
Symbol import_from_header(const std::shared_ptr<CppHeader>& header, const syntax::Name& name,
                          std::deque<Module>& modules);

// `function` is a symbol of a module that has a header.
Operand call_cpp_function(Context& context, Symbol function, const std::vector<Object>& arguments,
                          const Location& location);

}  // namespace tdslc::check
