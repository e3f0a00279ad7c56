// The one layout of a program's text.
#pragma once

#include <string>

namespace tdslc::syntax {

// Sets spaces, indentation and blank lines. Tokens, comments, line breaks and the kind of line ending stay as
// they are. Throws a UserError for text that does not parse.
std::string formatted(const std::string& path, const std::string& text);

}  // namespace tdslc::syntax
