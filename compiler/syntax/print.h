// The syntax tree as text.
#pragma once

#include <string>

#include "compiler/syntax/ast.h"

namespace tdslc::syntax {

// As source, on one line, with only the parentheses that it needs.
std::string to_string(const Expression& expression);

// One node a line, indented under its parent.
std::string dump(const Definition& definition);
std::string dump(const File& file);

}  // namespace tdslc::syntax
