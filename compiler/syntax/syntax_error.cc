#include "compiler/syntax/syntax_error.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "compiler/base/type.h"

namespace tdslc::syntax {
namespace {

bool is_reserved(std::string_view word) {
  static constexpr std::array<std::string_view, 16> kWords = {
      "and", "const", "def",     "export",  "from",    "import", "in",   "inout",
      "not", "or",    "reducer", "require", "reverse", "scan",   "true", "false"};
  return std::ranges::find(kWords, word) != kWords.end() || type_named(word).has_value();
}

std::string described(const Token& token) {
  if (token.is_end_of_file()) return "the end of the file";
  return token.is_newline() ? "the end of the line" : "'" + std::string(token.text) + "'";
}

// Advice for a statement that starts as it would in another language.
std::string_view advice_on_first_word(std::string_view word) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kAdvice = {{
      {"//", "a comment starts with '#'"},
      {"/", "a comment starts with '#'"},
      {"return", "there is no 'return': assign to the results that follow '->'"},
      {"for", "there is no 'for': indices range by themselves, and 'scan' and 'repeat' run in order"},
      {"if", "choose with 'c ? a : b', or put 'if c' after an update"},
      {"while", "write 'repeat t in 0..STEPS while c { ... }'"},
      {"repeat", "write 'repeat t in 0..STEPS { ... }'"},
      {"let", "a name is defined by assigning to it"},
      {"def", "functions are defined at the top level; is a '}' missing above?"},
      {"const", "constants are defined at the top level; a local is defined by assigning to it"},
  }};
  for (const auto& [first, advice] : kAdvice) {
    if (first == word) return advice;
  }
  return {};
}

struct Place {
  size_t statement = 0;  // its first token
  int braces = 0;
  std::string_view bracket;  // the innermost ( or [ that is open
};

Place place_of(std::span<const Token> tokens, size_t at) {
  Place place;
  std::vector<std::string_view> open;
  for (size_t k = 0; k < at; ++k) {
    const std::string_view text = tokens[k].text;
    if (text == "(" || text == "[") open.push_back(text);
    if ((text == ")" || text == "]") && !open.empty()) open.pop_back();
    place.braces += static_cast<int>(text == "{") - static_cast<int>(text == "}");
    if (text == "{" || tokens[k].ends_statement()) place.statement = k + 1;
  }
  if (!open.empty()) place.bracket = open.back();
  return place;
}

bool has_assignment(std::span<const Token> tokens) {
  return std::ranges::any_of(tokens, [](const Token& token) {
    return token.text == "=" || token.text == "+=" || token.text == "-=" || token.text == "*=";
  });
}

}  // namespace

Diagnostic describe_syntax_error(const Tokens& file, std::span<const Token> tokens, size_t at, Wanted wanted,
                                 std::string_view token) {
  const Token& found = tokens[at];
  const Place place = place_of(tokens, at);
  const std::string_view first = tokens[place.statement].text;
  const std::string_view next = at + 1 < tokens.size() ? tokens[at + 1].text : "";
  const bool is_first = at == place.statement;
  const std::string after = is_first ? "" : " after " + described(tokens[at - 1]);

  Diagnostic error{Severity::Error, file.location_of(found)};
  if (place.braces > 0 || first.starts_with('/')) error.help = advice_on_first_word(first);
  const auto expected = [&](const std::string& what) {
    error.message = "expected " + what + ", found " + described(found);
    return error;
  };
  const auto reserved = [&](const Token& word) {
    return Diagnostic{Severity::Error, file.location_of(word),
                      described(word) + " is reserved, and cannot be a name", "choose another name"};
  };

  // Such a word is also a fine name, and the fault may lie further on.
  const bool is_name = first != found.text &&
                       tokens[place.statement + 1].text.find_first_of("=[:,(") != std::string_view::npos;
  if (is_name) error.help.clear();
  if (!error.help.empty() && first != "repeat" && next != "=") {
    error.location = file.location_of(tokens[place.statement]);
    error.message = "no statement starts with " + described(tokens[place.statement]) + " in this way";
    return error;
  }

  const bool is_declared = next == "=" || next == ":" || (next == "[" && is_first);
  if (is_reserved(found.text) && (is_declared || wanted == Wanted::Name)) return reserved(found);
  if (!is_first && is_reserved(tokens[at - 1].text) && (found.text == "=" || found.text == ":")) {
    return reserved(tokens[at - 1]);
  }
  if (is_first && error.help.empty() &&
      (is_binary_operator(found.text) || found.text == "?" || found.text == ":")) {
    error.help = "to continue the line above, put " + described(found) + " at its end";
  }
  if (is_first && place.braces > 0) return expected("a statement");
  if (is_first) return expected("'def', 'export def', 'const', 'reducer', 'import' or 'from'");

  if (found.text == "??") error.help = "put parentheses round the inner one: a[i] ?? (b[i] ?? 0)";
  if (found.text == ".." && place.bracket == "[") error.help = "a range follows an index: i in 0..N";
  if (place.bracket == "[" && (found.text == ":" || tokens[at - 1].text == ":")) {
    error.help =
        "':' takes a whole axis; for a part of one, use an index with a range: y[i in 0..K] = x[i + 1]";
  }
  if (found.text == "=" && has_assignment(tokens.subspan(place.statement, at - place.statement))) {
    error.help = "compare with '=='";
  }
  if (type_named(found.text) && place.bracket == "(" && place.braces == 0)
    error.help = "a type follows a colon: x: f32[N]";
  if (tokens[at - 1].text == "]" && place.braces > 0 &&
      found.text.find_first_of("=:,;)]}\n") == std::string_view::npos && error.help.empty()) {
    error.help = "a product needs '*', and a reduction encloses its operand: sum[k](...)";
  }
  if (found.text == "else") error.help = "choose with 'c ? a : b'";
  if (tokens[at - 1].text == "->") error.help = "results have names, in parentheses: -> (y: f32[N])";

  if (wanted == Wanted::Name) return expected("a name" + after);
  if (wanted == Wanted::Expression) return expected("an expression" + after);
  if (wanted == Wanted::Type) return expected("a type" + after);
  if (!place.bracket.empty() && token != ":" && token != "..") {
    return expected(place.bracket == "(" ? "',' or ')'" : "',' or ']'");
  }
  if (wanted == Wanted::Token && token != "}") return expected("'" + std::string(token) + "'" + after);
  const bool is_assigned = has_assignment(tokens.subspan(place.statement, at - place.statement));
  if (place.braces == 0 && (first == "def" || first == "export") && !is_assigned &&
      tokens[at - 1].text != "}") {
    return expected(tokens[at - 1].text == ")" ? "'->', '{' or '='" + after : "'('" + after);
  }
  if (place.braces > 0 && !is_assigned && first != "require" && tokens[at - 1].text != ")" &&
      tokens[at - 1].text != "}") {
    return expected("'=', or an update such as '+='," + after);
  }
  return expected("the end of the statement");
}

}  // namespace tdslc::syntax
