// tdslc fmt
#include <fmt/format.h>

#include "compiler/base/error.h"
#include "compiler/driver/files.h"
#include "compiler/driver/options.h"
#include "compiler/syntax/format.h"
#include "compiler/syntax/parse.h"

namespace tdslc::driver {
namespace {

// Whether the file is formatted now.
bool format_file(const std::string& path, bool only_checks) {
  const bool is_piped = path == "-";
  const std::string text = read_file(is_piped ? "/dev/stdin" : path, syntax::kMostFileBytes);
  const std::string wanted = syntax::formatted(is_piped ? "<stdin>" : path, text);
  if (only_checks) {
    if (wanted != text) fmt::print(stderr, "{} is not formatted; run `tdslc fmt` on it\n", path);
    return wanted == text;
  }
  if (is_piped) {
    fmt::print("{}", wanted);
  } else if (wanted != text) {
    replace_file(path, wanted);
  }
  return true;
}

}  // namespace

int fmt_command(const Options& options) {
  bool succeeded = true;
  for (const std::string& path : options.files) {
    try {
      succeeded &= format_file(path, options.only_checks);
    } catch (const UserError& error) {
      fmt::print(stderr, "{}", error.what());
      succeeded = false;
    }
  }
  return succeeded ? 0 : 1;
}

}  // namespace tdslc::driver
