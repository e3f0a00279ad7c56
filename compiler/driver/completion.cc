// tdslc completion
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "compiler/driver/options.h"

namespace tdslc::driver {
namespace {

constexpr std::string_view kScript = R"script(# Completion of tdslc's command line, for bash and zsh.
if [ -n "${{ZSH_VERSION-}}" ]; then autoload -U +X bashcompinit && bashcompinit; fi

_tdslc_offer() {{
  local each
  while IFS= read -r each; do COMPREPLY+=("$each"); done < <(compgen "$@" -- "$word")
}}

# Where it offers nothing, the shell completes a file's name.
_tdslc() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} command=compile
  COMPREPLY=()
  case ${{COMP_WORDS[1]}} in {commands}) command=${{COMP_WORDS[1]}} ;; esac
  case "$command $previous" in
{values}  esac
  if [[ $word == -* ]]; then
    case $command in
{flags}    esac
  elif [ "$COMP_CWORD" = 1 ]; then
    _tdslc_offer -W '{words}'
    _tdslc_offer -f -X '!*.tdsl'
  fi
}}

complete -o default ${{BASH_VERSION:+-o filenames}} -F _tdslc tdslc
)script";

// What compgen takes to list a flag's values.
std::optional<std::string> value_source(std::string kind) {
  if (kind == "DIR") return "-d";
  if (kind.find_first_of("|,") == std::string::npos || kind.find('=') != std::string::npos)
    return std::nullopt;
  std::ranges::replace_if(kind, [](char each) { return each == '|' || each == ','; }, ' ');
  return fmt::format("-W '{}'", kind);
}

}  // namespace

int completion_command(const Options& options) {
  std::string values, flags;
  for (const auto& [command, kinds] : options.syntax) {
    flags +=
        fmt::format("      {}) _tdslc_offer -W '{}' ;;\n", command, fmt::join(std::views::keys(kinds), " "));
    for (const auto& [flag, kind] : kinds) {
      if (const auto source = value_source(kind))
        values += fmt::format("    '{} {}') _tdslc_offer {}; return ;;\n", command, flag, *source);
    }
  }
  const auto commands = std::views::keys(options.syntax);
  fmt::print(kScript, fmt::arg("commands", fmt::to_string(fmt::join(commands, "|"))),
             fmt::arg("words", fmt::to_string(fmt::join(commands, " "))), fmt::arg("values", values),
             fmt::arg("flags", flags));
  return 0;
}

}  // namespace tdslc::driver
