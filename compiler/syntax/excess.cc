#include "compiler/syntax/excess.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/syntax/parse.h"
#include "grammar/TdslLexer.h"

namespace tdslc::syntax {
namespace {

// Of subscripts or of suffixes in a row. Some count for nothing, as an empty pack does.
constexpr int kFarTooMany = 4096;

struct Bracket {
  const Token* subscripts = nullptr;  // its `[`, unless it holds something else
  int commas = 0;
  int suffixes = 0;  // of the operand that is being read
};

bool takes_subscripts(const Token& token) {
  return token.type == grammar::TdslLexer::NAME || token.type == grammar::TdslLexer::ELEMENT_TYPE ||
         token.text == "]" || token.text == ")";
}

}  // namespace

std::optional<Diagnostic> find_excess(const Tokens& tokens) {
  const auto error = [&](const Token& token, std::string message) {
    return Diagnostic{Severity::Error, tokens.location_of(token), std::move(message)};
  };
  std::vector<Bracket> open(1);
  std::string_view function;
  int statements = 0;
  for (size_t at = 1; at < tokens.list.size(); ++at) {
    const Token& token = tokens.list[at];
    const Token& before = tokens.list[at - 1];
    const std::string_view text = token.text;
    const bool is_suffix = text == "(" || text == "[" || text == ".";
    if (!is_suffix && before.text != ".") open.back().suffixes = 0;
    if (is_suffix && ++open.back().suffixes > kFarTooMany)
      return error(token, "this is nested more than " + std::to_string(kMostNesting) + " levels deep");

    if (text == "(" || text == "[" || text == "{") {
      open.push_back({text == "[" && takes_subscripts(before) ? &token : nullptr});
    } else if ((text == ")" || text == "]" || text == "}") && open.size() > 1) {
      open.pop_back();
    } else if (text == "," && open.back().subscripts != nullptr && ++open.back().commas > kFarTooMany) {
      return error(*open.back().subscripts, "the rank of this is above the limit of 16");
    } else if (before.text == "def") {
      function = text;
      statements = 0;
    } else if (text == "@") {
      --statements;  // it may have a line of its own
    } else if (open.size() > 1 && token.ends_statement() && !before.ends_statement() && before.text != "{" &&
               ++statements > kMostStatements) {
      return error(before, "'" + std::string(function) + "' has more than the limit of 100,000 statements");
    }
  }
  return std::nullopt;
}

}  // namespace tdslc::syntax
