// Puts a place where the parser stopped into the user's words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "compiler/base/diagnostic.h"
#include "compiler/syntax/tokens.h"

namespace tdslc::syntax {

// What the parser was looking for.
enum class Wanted : uint8_t { Unknown, Name, Expression, Type, Token };

// `tokens` are those that were parsed, and `at` is the first that could not be taken. `token` is the one
// that was wanted, if there was just one.
Diagnostic describe_syntax_error(const Tokens& file, std::span<const Token> tokens, size_t at, Wanted wanted,
                                 std::string_view token);

}  // namespace tdslc::syntax
