#include "compiler/driver/depfile.h"

#include "compiler/driver/failure.h"

namespace tdslc::driver {
namespace {

std::string escaped(const std::string& path) {
  if (path.find_first_of("\\\n\r\t") != std::string::npos) {
    fail("a dependency file cannot name a path with a backslash, a tab or a line break: " + path);
  }
  std::string text;
  for (const char letter : path) {
    if (letter == ' ' || letter == '#') text += '\\';
    if (letter == '$') text += '$';
    text += letter;
  }
  return text;
}

}  // namespace

std::string depfile_text(const std::string& output, const std::vector<std::string>& inputs) {
  std::string text = escaped(output) + ':';
  for (const std::string& path : inputs) text += " \\\n  " + escaped(path);
  return text + '\n';
}

}  // namespace tdslc::driver
