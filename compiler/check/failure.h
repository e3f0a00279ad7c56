// How a part of the checker gives up on a statement, and the words it does so in.
#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/base/type.h"
#include "compiler/symbolic/expr.h"
#include "compiler/syntax/ast.h"

namespace tdslc::check {

// Thrown, and caught round each statement.
struct Failure {
  std::optional<Diagnostic> diagnostic;  // none if it only follows from a fault already reported
  bool is_fatal = false;                 // ends the check of the whole export
};

[[noreturn]] void fail(const Location& location, std::string message, std::string help = "",
                       std::vector<Diagnostic::Note> notes = {});

// Calls `work`. Arithmetic on sizes that overflows in it is a failure at the location.
void catching_overflow(const Location& location, const std::function<void()>& work);

// The candidate that the name may be a misspelling of, or nothing.
std::string closest(std::string_view name, std::span<const std::string> candidates);
// "did you mean 'x'?", or nothing if no candidate is close.
std::string suggestion(std::string_view name, std::span<const std::string> candidates);
// "1 axis", "2 axes"
std::string counted(size_t count, std::string_view one, std::string_view many = {});

std::string words_for(std::string_view text);
std::string words_for(Type type);
std::string words_for(const sym::Expr& expr);
std::string words_for(const std::vector<sym::Expr>& shape);   // "[M, N]"
std::string words_for(const syntax::Expression& expression);  // cut short if long
template <std::integral Integer>
std::string words_for(Integer number) {
  return std::to_string(number);
}

std::string fill_in(std::string_view pattern, std::initializer_list<std::string> words);

// Formats with `{}`, taking types, sizes, shapes and expressions too.
template <typename... Arguments>
std::string say(std::string_view pattern, const Arguments&... arguments) {
  return fill_in(pattern, {words_for(arguments)...});
}

}  // namespace tdslc::check
