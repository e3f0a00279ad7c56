#include "compiler/syntax/parse.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/syntax/excess.h"
#include "compiler/syntax/syntax_error.h"
#include "compiler/syntax/tokens.h"
#include "compiler/syntax/tree_builder.h"
#include "grammar/TdslParser.h"

namespace tdslc::syntax {
namespace {

using grammar::TdslParser;

constexpr size_t kMostSyntaxErrors = 20;
constexpr size_t kMostTokensParsed = 500'000;  // in the search for further errors

// Thrown where the parser cannot go on.
struct Stop {
  size_t at = 0;
  Wanted wanted = Wanted::Unknown;
  std::string token;
  bool is_too_deep = false;
};

// Stops at the first fault: ANTLR's own recovery makes one fault into several.
class StopAtError : public antlr4::DefaultErrorStrategy {
 public:
  void sync(antlr4::Parser* /*parser*/) override {}

  antlr4::Token* recoverInline(antlr4::Parser* parser) override {
    Stop stop{parser->getCurrentToken()->getTokenIndex(), wanted_by(*parser)};
    const antlr4::misc::IntervalSet expected = parser->getExpectedTokens();
    // The parser has passed over whatever was optional, so the token that must come is the next in the rule.
    const std::string_view literal =
        expected.size() == 1 ? parser->getVocabulary().getLiteralName(expected.getSingleElement()) : "";
    if (stop.wanted == Wanted::Unknown && literal.size() > 2) {
      stop.wanted = Wanted::Token;
      stop.token = literal.substr(1, literal.size() - 2);
    }
    throw stop;
  }

  void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& error) override {
    const size_t at = error.getOffendingToken()->getTokenIndex();
    throw Stop{at, at == parser->getCurrentToken()->getTokenIndex() ? wanted_by(*parser) : Wanted::Unknown};
  }

 private:
  // What the innermost rule stands for, if it has taken no token yet.
  static Wanted wanted_by(antlr4::Parser& parser) {
    if (parser.getContext()->getStart() != parser.getCurrentToken()) return Wanted::Unknown;
    switch (parser.getContext()->getRuleIndex()) {
      case TdslParser::RuleName:
        return Wanted::Name;
      case TdslParser::RuleType:
        return Wanted::Type;
      case TdslParser::RuleArgument:
      case TdslParser::RuleEntry:
      case TdslParser::RuleExpression:
      case TdslParser::RuleFormula:
      case TdslParser::RuleOperand:
        return Wanted::Expression;
      default:
        return Wanted::Unknown;
    }
  }
};

// Keeps a long run of prefix operators or of `?:` from exhausting the stack.
class BoundedParser : public TdslParser {
 public:
  using TdslParser::enterRecursionRule;
  using TdslParser::TdslParser;

  void enterRecursionRule(antlr4::ParserRuleContext* context, size_t state, size_t rule,
                          int precedence) override {
    constexpr size_t kPrecedences = 14;
    if (_precedenceStack.size() > kPrecedences * kMostNesting) {
      throw Stop{getCurrentToken()->getTokenIndex(), Wanted::Unknown, "", true};
    }
    TdslParser::enterRecursionRule(context, state, rule, precedence);
  }
};

// Adds the items to `file`, or says where it stopped.
std::optional<Stop> parse_items(const Tokens& all, std::span<const Token> tokens, File& file,
                                Diagnostics& diagnostics) {
  std::vector<std::unique_ptr<antlr4::Token>> list;
  list.reserve(tokens.size());
  for (const Token& token : tokens) list.push_back(std::make_unique<antlr4::CommonToken>(token.type));
  antlr4::ListTokenSource source(std::move(list));
  antlr4::CommonTokenStream stream(&source);
  BoundedParser parser(&stream);
  parser.removeErrorListeners();
  parser.setErrorHandler(std::make_shared<StopAtError>());
  parser.getInterpreter<antlr4::atn::ParserATNSimulator>()->setPredictionMode(
      antlr4::atn::PredictionMode::SLL);
  try {
    build_tree(*parser.file(), all, tokens, file, diagnostics);
  } catch (const Stop& stop) {
    return stop;
  }
  return std::nullopt;
}

// The tokens of the innermost statement or item that holds token `at`.
std::pair<size_t, size_t> statement_around(std::span<const Token> tokens, size_t at) {
  size_t begin = at;
  for (int depth = tokens[at].text == "}" ? 1 : 0; begin > 0; --begin) {
    const Token& token = tokens[begin - 1];
    if (depth == 0 && (token.ends_statement() || token.text == "{")) break;
    depth += static_cast<int>(token.text == "}") - static_cast<int>(token.text == "{");
  }
  size_t end = begin;
  for (int depth = 0; !tokens[end].is_end_of_file(); ++end) {
    const Token& token = tokens[end];
    if (depth == 0 && end >= at && (token.ends_statement() || token.text == "}")) break;
    depth += static_cast<int>(token.text == "{") - static_cast<int>(token.text == "}");
  }
  return {begin, end};
}

// After a fault, parses again without the statement that holds it, to find the next.
void parse_all(const Tokens& all, File& file, Diagnostics& diagnostics) {
  std::vector<Token> tokens = all.list;
  std::optional<size_t> removed_at;
  for (size_t round = 0; round < kMostSyntaxErrors && round * tokens.size() <= kMostTokensParsed; ++round) {
    const std::optional<Stop> stop = parse_items(all, tokens, file, diagnostics);
    if (!stop) return;
    // A scalar function whose last line was removed, or an attribute whose statement was, is no new fault.
    const bool follows =
        removed_at && std::all_of(tokens.begin() + static_cast<ptrdiff_t>(std::min(*removed_at, stop->at)),
                                  tokens.begin() + static_cast<ptrdiff_t>(stop->at),
                                  [](const Token& token) { return token.ends_statement(); });
    const Token& found = tokens[stop->at];
    if (stop->is_too_deep) {
      diagnostics.add(nested_too_deep(all.location_of(found)));
    } else if (!follows || !(found.text == "}" || found.ends_statement() || found.is_end_of_file())) {
      diagnostics.add(describe_syntax_error(all, tokens, stop->at, stop->wanted, stop->token));
    }
    const auto [begin, end] = statement_around(tokens, stop->at);
    if (begin == end) return;
    tokens.erase(tokens.begin() + static_cast<ptrdiff_t>(begin),
                 tokens.begin() + static_cast<ptrdiff_t>(end));
    removed_at = begin;
  }
}

// The bytes of the well-formed character at the start of `text`, or 0.
size_t character_size(std::string_view text) {
  const auto byte = [&](size_t k) { return k < text.size() ? static_cast<unsigned char>(text[k]) : 0; };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t size = 2 + static_cast<size_t>(lead >= 0xE0) + static_cast<size_t>(lead >= 0xF0);
  for (size_t k = 1; k < size; ++k) {
    if ((byte(k) & 0xC0) != 0x80) return 0;
  }
  const bool is_overlong = (lead == 0xE0 && byte(1) < 0xA0) || (lead == 0xF0 && byte(1) < 0x90);
  const bool is_no_character = (lead == 0xED && byte(1) > 0x9F) || (lead == 0xF4 && byte(1) > 0x8F);
  return is_overlong || is_no_character ? 0 : size;
}

std::optional<Diagnostic> fault_in_encoding(const SourceFile& source) {
  const std::string_view text = source.text;
  // Without the text, which could not be shown.
  Location place{std::make_shared<SourceFile>(source.path, ""), 1, 1};
  if (text.size() > kMostFileBytes) {
    return Diagnostic{Severity::Error, place, "the file is larger than the limit of 4 MB",
                      "split it into modules"};
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return Diagnostic{Severity::Error, place, "the file is UTF-16, not UTF-8", "save it as UTF-8"};
  }
  for (size_t at = 0; at < text.size();) {
    const size_t size = character_size(text.substr(at));
    if (size == 0) {
      place.file = std::make_shared<SourceFile>(source.path, std::string(text.substr(0, at)));
      return Diagnostic{Severity::Error, place, "the file is not valid UTF-8 here", "save it as UTF-8"};
    }
    place.line += static_cast<int>(text[at] == '\n');
    place.column = text[at] == '\n' ? 1 : place.column + 1;
    at += size;
  }
  return std::nullopt;
}

}  // namespace

std::optional<File> parse(std::string path, std::string text, Diagnostics& diagnostics) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  size_t marks = 0;
  while (text.compare(marks, kByteOrderMark.size(), kByteOrderMark) == 0) marks += kByteOrderMark.size();
  if (text.size() <= kMostFileBytes) text.erase(0, marks);
  File file;
  file.source = std::make_shared<SourceFile>(std::move(path), std::move(text));
  if (std::optional<Diagnostic> fault = fault_in_encoding(*file.source)) {
    diagnostics.add(std::move(*fault));
    return std::nullopt;
  }
  const int errors_before = diagnostics.error_count();
  Tokens tokens = tokenize(file.source, diagnostics);
  if (diagnostics.error_count() > errors_before) return std::nullopt;
  if (std::optional<Diagnostic> excess = find_excess(tokens)) {
    diagnostics.add(std::move(*excess));
    return std::nullopt;
  }
  parse_all(tokens, file, diagnostics);
  if (diagnostics.error_count() > errors_before) return std::nullopt;
  file.comments = std::move(tokens.comments);
  return file;
}

}  // namespace tdslc::syntax
