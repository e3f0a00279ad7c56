#include "compiler/syntax/format.h"

#include <algorithm>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/syntax/parse.h"
#include "compiler/syntax/tokens.h"
#include "grammar/TdslLexer.h"

namespace tdslc::syntax {
namespace {

constexpr size_t kBlockIndent = 2, kContinuationIndent = 4, kGapBeforeComment = 2;

bool is_any(std::string_view text, std::initializer_list<std::string_view> texts) {
  return std::ranges::count(texts, text) > 0;
}

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string_view trimmed(std::string_view comment) {
  return comment.substr(0, comment.find_last_not_of(" \t\f") + 1);
}

// Decides which neighbours in a line have a space between them. It meets every token, in order.
class Spacing {
 public:
  bool wants_space_before(const Token& token) {
    const bool wants = decide(token);
    const std::string_view text = token.text;
    if (is_any(text, {"(", "["})) open_questions_.push_back(0);
    if (is_any(text, {")", "]"})) open_questions_.pop_back();
    if (text == "?") ++open_questions_.back();
    if (text == ":" && open_questions_.back() > 0) --open_questions_.back();

    // Where no operand has just ended, `-` and `*` are prefixes, and `if` and `while` are names.
    follows_prefix_ =
        is_any(text, {"(", "[", "@", ".", "..", "~"}) || (!follows_operand_ && is_any(text, {"-", "*"}));
    follows_combiner_ = follows_operand_ && is_any(text, {"max", "min"});
    follows_operand_ =
        is_word(token) || is_any(text, {")", "]"}) || (!follows_operand_ && is_any(text, {"if", "while"}));
    follows_attribute_ = previous_.text == "@";
    follows_operand_ &= !follows_attribute_;
    previous_ = token;
    return wants;
  }

 private:
  using Lexer = grammar::TdslLexer;

  static bool is_word(const Token& token) {
    return token.type == Lexer::NAME || token.type == Lexer::NUMBER || token.type == Lexer::STRING ||
           token.type == Lexer::ELEMENT_TYPE || is_any(token.text, {"true", "false", "repeat"});
  }

  bool decide(const Token& token) const {
    const std::string_view text = token.text;
    // `1. ..N` and `1 .x` would become other tokens.
    const bool dots_would_join =
        previous_.text.ends_with('.') || (previous_.type == Lexer::NUMBER && text == ".");
    if (text.starts_with('.') && dots_would_join) return true;
    if (follows_prefix_ || is_any(text, {")", "]", ",", ";", ".", ".."})) return false;
    if (is_any(text, {"(", "["})) return !follows_operand_ && !follows_attribute_;
    if (text == ":") return open_questions_.back() > 0 || previous_.text == ",";
    if (text == "=") return !follows_combiner_;
    return text != "}" || previous_.text != "{";
  }

  Token previous_;
  bool follows_operand_ = false, follows_prefix_ = false, follows_combiner_ = false,
       follows_attribute_ = false;
  std::vector<int> open_questions_ = {0};  // for each open bracket, the `?`s that await their `:`
};

struct Line {
  std::string code;  // with its indentation
  std::string comment;
};

class Layout {
 public:
  explicit Layout(const Tokens& tokens) : comments_(tokens.comments) {
    for (size_t k = 0; k < tokens.list.size(); ++k) {
      const Token& token = tokens.list[k];
      const bool wants_space = spacing_.wants_space_before(token);
      if (token.is_end_of_file()) {
        add_comments_before(token.line + 1, 0);
      } else if (!token.is_newline()) {
        add(token, wants_space, tokens.list[k + 1].line > token.line);
      }
      starts_statement_ = token.ends_statement() || token.text == "{";
    }
  }

  std::string text(std::string_view newline) const {
    std::string text;
    size_t comment_column = 0;
    for (auto line = lines_.begin(); line != lines_.end(); ++line) {
      text += line->code;
      if (line->comment.empty()) {
        comment_column = 0;
      } else {
        if (comment_column == 0) comment_column = widest_commented_from(line) + kGapBeforeComment;
        text += std::string(comment_column - count_characters(line->code), ' ') + line->comment;
      }
      text += newline;
    }
    return text;
  }

 private:
  // Of the lines within a bracket or a block.
  struct Indents {
    size_t content = 0, closer = 0;
    bool is_block = true;
  };

  // Comments that end neighbouring lines start in one column.
  size_t widest_commented_from(std::vector<Line>::const_iterator line) const {
    size_t widest = 0;
    for (; line != lines_.end() && !line->comment.empty(); ++line)
      widest = std::max(widest, count_characters(line->code));
    return widest;
  }

  void add(const Token& token, bool wants_space, bool ends_line) {
    const bool closes = is_any(token.text, {")", "]", "}"});
    if (token.line > last_line_) {
      const Indents& around = open_.back();
      const bool continues = around.is_block && !starts_statement_ && token.text != "{" && !closes;
      const size_t indent = around.content + (continues ? kContinuationIndent : 0);
      add_comments_before(token.line, indent);
      start_line(token.line, closes ? around.closer : indent, !closes);
    } else if (wants_space) {
      lines_.back().code += ' ';
    }
    std::string& code = lines_.back().code;
    code += token.text;

    just_opened_ = is_any(token.text, {"(", "[", "{"});
    if (closes) open_.pop_back();
    if (token.text == "{") {
      open_.push_back({open_.back().content + kBlockIndent, open_.back().content});
    } else if (just_opened_) {
      const size_t indent = code.find_first_not_of(' ');
      open_.push_back({ends_line ? indent + kContinuationIndent : count_characters(code), indent, false});
    }
  }

  void add_comments_before(int line, size_t indent) {
    for (; next_comment_ < comments_.size() && comments_[next_comment_].location.line < line;
         ++next_comment_) {
      const Comment& comment = comments_[next_comment_];
      if (comment.location.line == last_line_) {
        lines_.back().comment = trimmed(comment.text);
      } else {
        start_line(comment.location.line, indent, true);
        lines_.back().code += trimmed(comment.text);
        just_opened_ = false;
      }
    }
  }

  void start_line(int line, size_t indent, bool may_follow_blank) {
    if (may_follow_blank && !just_opened_ && line > last_line_ + 1) lines_.emplace_back();
    lines_.push_back({std::string(indent, ' '), ""});
    last_line_ = line;
  }

  const std::vector<Comment>& comments_;
  size_t next_comment_ = 0;
  Spacing spacing_;
  std::vector<Indents> open_ = {{}};
  std::vector<Line> lines_;
  int last_line_ = 0;  // of the source
  bool starts_statement_ = true, just_opened_ = true;
};

// All that formatting must keep.
std::vector<std::string_view> substance_of(const Tokens& tokens) {
  std::vector<std::string_view> texts;
  for (const Token& token : tokens.list) texts.push_back(token.is_newline() ? "" : token.text);
  while (!texts.empty() && texts.back().empty()) texts.pop_back();
  for (const Comment& comment : tokens.comments) texts.push_back(trimmed(comment.text));
  return texts;
}

}  // namespace

std::string formatted(const std::string& path, const std::string& text) {
  Diagnostics diagnostics;
  const std::optional<File> file = parse(path, text, diagnostics);
  diagnostics.throw_errors();
  const Tokens before = tokenize(file.value().source, diagnostics);

  const size_t first_break = text.find('\n');
  const bool has_returns = first_break != std::string::npos && text.substr(0, first_break).ends_with('\r');
  const std::string laid_out = Layout(before).text(has_returns ? "\r\n" : "\n");
  const Tokens after = tokenize(std::make_shared<SourceFile>(path, laid_out), diagnostics);
  if (substance_of(after) != substance_of(before)) throw InternalError("formatting would change " + path);
  const std::string byte_order_mark = text.substr(0, text.size() - before.source->text.size());
  return byte_order_mark + laid_out;
}

}  // namespace tdslc::syntax
