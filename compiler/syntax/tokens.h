// Text to the tokens that the parser sees.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/syntax/ast.h"

namespace tdslc::syntax {

struct Token {
  size_t type = 0;        // the grammar's number for it
  std::string_view text;  // in the source; empty at the end of the file
  int line = 0, column = 0, length = 0;

  bool is_end_of_file() const { return text.empty(); }
  bool is_newline() const { return text.ends_with('\n'); }
  bool ends_statement() const { return is_newline() || text == ";"; }
};

struct Tokens {
  std::shared_ptr<const SourceFile> source;
  std::vector<Token> list;  // ends with the end of the file
  std::vector<Comment> comments;

  Location location_of(const Token& token) const { return {source, token.line, token.column, token.length}; }
};

// Newlines that continue a statement are left out. Reports stray characters and unmatched brackets.
Tokens tokenize(std::shared_ptr<const SourceFile> source, Diagnostics& diagnostics);

bool is_binary_operator(std::string_view text);

}  // namespace tdslc::syntax
