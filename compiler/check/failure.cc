#include "compiler/check/failure.h"

#include <fmt/args.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/syntax/print.h"

namespace tdslc::check {
namespace {

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// Insertions, deletions, replacements and swaps of neighbours. Case does not count.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> above(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    std::swap(before, above);
    std::swap(above, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = lower(a[i - 1]) == lower(b[j - 1]) ? 0 : 1;
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row[b.size()];
}

}  // namespace

void fail(const Location& location, std::string message, std::string help,
          std::vector<Diagnostic::Note> notes) {
  throw Failure{Diagnostic{Severity::Error, location, std::move(message), std::move(help), std::move(notes)}};
}

void catching_overflow(const Location& location, const std::function<void()>& work) {
  try {
    work();
  } catch (const sym::Overflow&) {
    fail(location, "a size or a subscript here does not fit in 64 bits");
  }
}

std::string closest(std::string_view name, std::span<const std::string> candidates) {
  constexpr size_t kLongestCompared = 64;
  if (name.size() > kLongestCompared) return "";
  const std::string* best = nullptr;
  size_t least = name.size() / 3 + 1;
  for (const std::string& candidate : candidates) {
    if (candidate == name || candidate.size() > kLongestCompared) continue;
    const size_t distance = edit_distance(name, candidate);
    if (distance < least) {
      best = &candidate;
      least = distance;
    }
  }
  return best == nullptr ? "" : *best;
}

std::string suggestion(std::string_view name, std::span<const std::string> candidates) {
  const std::string near = closest(name, candidates);
  return near.empty() ? "" : say("did you mean '{}'?", near);
}

std::string counted(size_t count, std::string_view one, std::string_view many) {
  if (count == 1) return say("1 {}", one);
  return many.empty() ? say("{} {}s", count, one) : say("{} {}", count, many);
}

std::string words_for(std::string_view text) { return std::string(text); }
std::string words_for(Type type) { return std::string(name_of(type)); }
std::string words_for(const sym::Expr& expr) { return sym::to_string(expr); }

std::string words_for(const std::vector<sym::Expr>& shape) {
  std::string text;
  for (const sym::Expr& extent : shape) text += (text.empty() ? "" : ", ") + sym::to_string(extent);
  return "[" + text + "]";
}

std::string words_for(const syntax::Expression& expression) {
  constexpr size_t kLongest = 60;
  std::string text = syntax::to_string(expression);
  if (text.size() <= kLongest) return text;
  size_t end = kLongest;
  while ((static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) --end;
  return text.substr(0, end) + "...";
}

std::string fill_in(std::string_view pattern, std::initializer_list<std::string> words) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const std::string& word : words) store.push_back(word);
  return fmt::vformat(pattern, store);
}

}  // namespace tdslc::check
