// Places in source files.
#pragma once

#include <memory>
#include <string>

namespace tdslc {

struct SourceFile {
  std::string path;  // as the user or an import named it
  std::string text;  // UTF-8, without a byte-order mark
};

struct Location {
  std::shared_ptr<const SourceFile> file;  // null for what the compiler made up
  int line = 0;                            // from 1
  int column = 0;                          // from 1, in code points
  int length = 1;                          // code points to underline
};

}  // namespace tdslc
