// A first look for what is far past a limit. The parse tree of a dense file of 4 MB takes gigabytes, so the
// exact tests, which need the tree, would come too late.
#pragma once

#include <optional>

#include "compiler/base/diagnostic.h"
#include "compiler/syntax/tokens.h"

namespace tdslc::syntax {

// The brackets must match.
std::optional<Diagnostic> find_excess(const Tokens& tokens);

}  // namespace tdslc::syntax
