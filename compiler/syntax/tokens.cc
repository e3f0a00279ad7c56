#include "compiler/syntax/tokens.h"

#include <ANTLRInputStream.h>
#include <fmt/base.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <string>
#include <utility>

#include "grammar/TdslLexer.h"

namespace tdslc::syntax {
namespace {

using Lexer = grammar::TdslLexer;

bool continues_line(std::string_view text) {
  static constexpr std::array<std::string_view, 8> kOthers = {"=", "+=", "-=", "*=", "?", ":", "??", "->"};
  return is_binary_operator(text) || std::ranges::find(kOthers, text) != kOthers.end();
}

// Every token and comment. ANTLR counts code points, and the tokens' texts are slices of bytes.
std::vector<Token> lex(std::string_view text) {
  antlr4::ANTLRInputStream input(text);
  Lexer lexer(&input);
  lexer.removeErrorListeners();

  size_t point = 0;
  size_t byte = 0;
  const auto byte_at = [&](size_t wanted) {
    for (; point < wanted; ++point) {
      ++byte;
      while (byte < text.size() && (static_cast<unsigned char>(text[byte]) & 0xC0) == 0x80) ++byte;
    }
    return byte;
  };

  std::vector<Token> tokens;
  while (true) {
    const std::unique_ptr<antlr4::Token> next = lexer.nextToken();
    Token token{next->getType(),
                {},
                static_cast<int>(next->getLine()),
                static_cast<int>(next->getCharPositionInLine()) + 1,
                1};
    if (token.type == antlr4::Token::EOF) {
      tokens.push_back(token);
      return tokens;
    }
    const size_t begin = byte_at(next->getStartIndex());
    token.text = text.substr(begin, byte_at(next->getStopIndex() + 1) - begin);
    token.length = static_cast<int>(next->getStopIndex() + 1 - next->getStartIndex());
    if (token.type == Lexer::RANGE_START) {
      const int digits = token.length - 2;
      tokens.push_back({Lexer::NUMBER, token.text.substr(0, digits), token.line, token.column, digits});
      token = {Lexer::DOTS, token.text.substr(digits), token.line, token.column + digits, 2};
    }
    tokens.push_back(token);
  }
}

uint32_t code_point_of(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  uint32_t point = character.size() == 1 ? lead : lead & (0x7FU >> character.size());
  for (const char byte : character.substr(1)) point = point << 6 | (static_cast<unsigned char>(byte) & 0x3F);
  return point;
}

Diagnostic describe_stray(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kFixes = {{
      {"&&", "write 'and'"},
      {"||", "write 'or'"},
      {"!", "write 'not'"},
      {"/=", "write 'x = x / y'"},
      {"'", "a string takes double quotes"},
      {"\\", "a line continues by itself after an operator, and inside ( ) or [ ]"},
      {"\r", "end lines with LF or CRLF"},
      {"\u00A0", "replace this no-break space by a plain one"},
      {"\u2212", "write the minus sign as '-'"},
  }};
  Diagnostic diagnostic;
  for (const auto& [stray, fix] : kFixes) {
    if (stray == text) diagnostic.help = fix;
  }
  const auto lead = static_cast<unsigned char>(text[0]);
  if (text == "\"") {
    diagnostic.message = "this string is not closed on its line";
  } else if (lead > ' ' && lead < 0x7F) {
    diagnostic.message = "unexpected '" + std::string(text) + "'";
  } else {
    fmt::format_to(std::back_inserter(diagnostic.message), "unexpected character U+{:04X}",
                   code_point_of(text));
  }
  return diagnostic;
}

// The brackets that are open. After one fault it reports no more, as they would only follow from it.
class Brackets {
 public:
  Brackets(const Tokens& tokens, Diagnostics& diagnostics) : tokens_(tokens), diagnostics_(diagnostics) {}

  bool hide_newlines() const { return !open_.empty() && open_.back().text != "{"; }

  void meet(const Token& token) {
    if (failed_) return;
    const bool starts_block = token.text == "{" || token.text == "def";
    if (token.is_end_of_file() ? !open_.empty() : starts_block && hide_newlines()) {
      report_unclosed();
    } else if (token.text == "(" || token.text == "[" || token.text == "{") {
      open_.push_back(token);
      // A function's own braces are no level.
      if (open_.size() > kMostNesting + 1) {
        report(token, "this is nested more than " + std::to_string(kMostNesting) + " levels deep");
      }
    } else if (token.text == ")" || token.text == "]" || token.text == "}") {
      close(token);
    }
  }

 private:
  static char closer_of(const Token& open) { return ")]}"[std::string_view("([{").find(open.text[0])]; }

  void close(const Token& token) {
    const std::string closer(token.text);
    if (!open_.empty() && closer_of(open_.back()) == closer[0]) {
      open_.pop_back();
    } else if (!hide_newlines()) {
      report(token, "this '" + closer + "' closes nothing");
    } else if (closer == "}") {
      report_unclosed();
    } else {
      report(token, std::string("expected '") + closer_of(open_.back()) + "', found '" + closer + "'",
             {{tokens_.location_of(open_.back()), "the bracket was opened here"}});
    }
  }

  void report_unclosed() {
    report(open_.back(), "this '" + std::string(open_.back().text) + "' is never closed");
  }

  void report(const Token& token, std::string message, std::vector<Diagnostic::Note> notes = {}) {
    diagnostics_.add({Severity::Error, tokens_.location_of(token), std::move(message), "", std::move(notes)});
    failed_ = true;
  }

  const Tokens& tokens_;
  Diagnostics& diagnostics_;
  std::vector<Token> open_;
  bool failed_ = false;
};

}  // namespace

bool is_binary_operator(std::string_view text) {
  static constexpr std::array<std::string_view, 20> kOperators = {
      "+", "-", "*", "/",  "//", "%",  "**", "<<", ">>",  "&",
      "|", "^", "<", "<=", ">",  ">=", "==", "!=", "and", "or"};
  return std::ranges::find(kOperators, text) != kOperators.end();
}

Tokens tokenize(std::shared_ptr<const SourceFile> source, Diagnostics& diagnostics) {
  Tokens tokens{std::move(source), {}, {}};
  std::vector<Token>& list = tokens.list;
  Brackets brackets(tokens, diagnostics);
  int last_used_line = 0;
  int last_stray_line = 0;
  for (const Token& token : lex(tokens.source->text)) {
    if (token.type == Lexer::COMMENT) {
      tokens.comments.push_back(
          {std::string(token.text), tokens.location_of(token), token.line > last_used_line});
      continue;
    }
    last_used_line = token.line;
    if (token.type == Lexer::STRAY) {
      Diagnostic diagnostic = describe_stray(token.text);
      diagnostic.location = tokens.location_of(token);
      if (std::exchange(last_stray_line, token.line) != token.line) diagnostics.add(std::move(diagnostic));
      continue;
    }
    if (token.type == Lexer::BAD_NUMBER) {
      diagnostics.add({Severity::Error, tokens.location_of(token),
                       "'" + std::string(token.text) + "' is not a number",
                       "a product needs '*', and a number takes its type from a cast, as in f32(1)"});
    }
    if (token.is_newline() && (list.empty() || brackets.hide_newlines() || list.back().is_newline() ||
                               continues_line(list.back().text))) {
      continue;
    }
    if ((token.text == "->" || token.text == "{") && !list.empty() && list.back().is_newline())
      list.pop_back();
    brackets.meet(token);
    list.push_back(token);
  }
  return tokens;
}

}  // namespace tdslc::syntax
