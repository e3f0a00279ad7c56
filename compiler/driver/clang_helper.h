// Runs tdslc-clang, and turns its reports into plain data. Failures are UserErrors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/check/header.h"
#include "compiler/lift/c_tree.h"

namespace tdslc::driver {

// An error of Clang's, then its notes.
using CppError = std::vector<Diagnostic::Note>;

struct CppType {
  std::optional<Type> element;  // none unless it is a number, by value or by const reference
  std::string spelling;
};

// What a line of the parsed text calls.
struct CppCall {
  int line = 0;
  Location declaration;
  std::vector<CppType> parameters;
  CppType result;
  bool is_marked_host = false, is_marked_device = false;
};

struct CppDeclarations {
  std::string header;              // the path of the file that the text includes; empty if there is none
  std::vector<std::string> files;  // it and what it includes, but for the system's headers
  std::vector<check::CppEntity> entities;
  std::vector<std::string> names;
  std::vector<CppCall> calls;
  std::vector<CppError> errors;  // a place in the text itself has no file
};

// Which compiler's view of a header is read: they differ by `__CUDACC__`.
enum class View : uint8_t { Host, Nvcc };

// `text` includes one header. Reports the entities that have one of the names.
CppDeclarations read_declarations(const std::string& text, const std::vector<std::string>& names,
                                  const std::vector<std::string>& folders,
                                  const std::vector<std::string>& macros, View view);

// `flags` are those of a C compiler, such as -I and -D.
lift::CFile read_c_file(const std::string& path, const std::vector<std::string>& flags);

inline bool is_c_file(const std::string& path) { return path.ends_with(".c"); }

}  // namespace tdslc::driver
