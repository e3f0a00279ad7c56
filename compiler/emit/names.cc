#include "compiler/emit/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <unordered_set>

namespace tdslc::emit {

namespace {

// Keywords, and the lower-case names that generated code or a system header gives a meaning to.
constexpr std::string_view kTaken =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class compl"
    " concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype "
    "default"
    " delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline "
    "int long"
    " mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct "
    "switch"
    " template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual "
    "void"
    " volatile wchar_t while xor xor_eq assert errno i386 linux unix main math_errhandling offsetof stderr "
    "stdin stdout"
    " alloca std tdsl xsimd size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t"
    " threadIdx blockIdx blockDim gridDim warpSize ";

bool is_reserved(std::string_view name) {
  static const auto reserved = [] {
    std::unordered_set<std::string_view> words;
    for (const auto word : std::views::split(kTaken, ' ')) words.emplace(word.begin(), word.end());
    return words;
  }();
  return reserved.contains(name);
}

bool is_ascii_word(unsigned char c) { return c < 0x80 && (std::isalnum(c) != 0 || c == '_'); }

// Macros are in capitals, and a user's headers may define any, but hardly one of one or two letters.
bool may_be_a_macro(std::string_view name) {
  const auto is_lower = [](unsigned char c) { return std::islower(c) != 0; };
  return name == "I" || name == "B0" || (name.size() > 2 && std::ranges::none_of(name, is_lower)) ||
         name.starts_with("M_") || name.starts_with("cuda");
}

}  // namespace

std::string cpp_name(std::string_view name) {
  std::string spelled;
  for (const unsigned char c : name) {
    if (!is_ascii_word(c)) {
      spelled += fmt::format("{}{:02x}", (c & 0xc0) == 0x80 ? "" : "u", c);
    } else if (c != '_' || !spelled.ends_with('_')) {
      spelled += static_cast<char>(c);
    }
  }
  if (spelled.empty() || spelled[0] == '_' || std::isdigit(static_cast<unsigned char>(spelled[0])) != 0)
    spelled.insert(0, "v");
  const bool is_taken = is_reserved(spelled) || may_be_a_macro(spelled);
  return is_taken && !spelled.ends_with('_') ? spelled + "_" : spelled;
}

std::string_view cpp_type(Type type) {
  constexpr std::string_view kTypes[] = {"bool",       "int8_t",   "int16_t",  "int32_t",   "int64_t",
                                         "uint8_t",    "uint16_t", "uint32_t", "uint64_t",  "tdsl::f16",
                                         "tdsl::bf16", "float",    "double",   "tdsl::c64", "tdsl::c128"};
  return kTypes[static_cast<size_t>(type)];
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\' || (c == '?' && literal.ends_with('?'))) {
      literal += {'\\', static_cast<char>(c)};
    } else {
      literal += c < ' ' || c > '~' ? fmt::format("\\{:03o}", c) : std::string(1, static_cast<char>(c));
    }
  }
  return literal + "\"";
}

std::string comment(std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    std::string line(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    // A backslash at the end, or its trigraph, would make the next line a part of the comment.
    const bool runs_on = line.ends_with('\\') || line.ends_with("?\?/");
    lines += fmt::format("//{}{}{}\n", line.empty() || line[0] == ' ' ? "" : " ", line, runs_on ? " ." : "");
  }
  return lines;
}

std::string Names::fresh(std::string_view wanted) {
  std::string stem = cpp_name(wanted);
  if (std::ranges::any_of(avoided_, [&](const std::string& prefix) { return stem.starts_with(prefix); }))
    stem.insert(0, "v");
  std::string name = stem;
  const std::string_view joint =
      std::isdigit(static_cast<unsigned char>(stem.back())) != 0 || may_be_a_macro(stem + "22") ? "_v" : "";
  while (!taken_.insert(name).second)
    name = cpp_name(fmt::format("{}{}{}", stem, joint, ++copies_[stem] + 1));
  return name;
}

}  // namespace tdslc::emit
