#include <optional>

#include "compiler/syntax/format.h"
#include "compiler/syntax/parse.h"
#include "compiler/syntax/print.h"
#include "tests/fuzz/target.h"

void tdslc::fuzz::try_parser(std::string_view input) {
  Diagnostics diagnostics;
  const std::optional<syntax::File> file = syntax::parse("input.tdsl", std::string(input), diagnostics);
  diagnostics.throw_errors();
  const std::string text = syntax::formatted("input.tdsl", std::string(input));
  const std::optional<syntax::File> again = syntax::parse("input.tdsl", text, diagnostics);
  require(again && syntax::dump(*again) == syntax::dump(file.value()), "formatting keeps the tree");
  require(syntax::formatted("input.tdsl", text) == text, "formatting twice changes nothing");
}
