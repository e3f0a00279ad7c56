// ANTLR's parse tree to the syntax tree.
#pragma once

#include <span>

#include "compiler/base/diagnostic.h"
#include "compiler/syntax/ast.h"
#include "compiler/syntax/tokens.h"
#include "grammar/TdslParser.h"

namespace tdslc::syntax {

// `tokens` are the ones that were parsed. Reports the faults of form that the grammar lets through.
void build_tree(grammar::TdslParser::FileContext& tree, const Tokens& all, std::span<const Token> tokens,
                File& file, Diagnostics& diagnostics);

Diagnostic nested_too_deep(Location location);

}  // namespace tdslc::syntax
