// Answers the checker's questions about a C++ header.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/check/header.h"
#include "compiler/loops/program.h"

namespace tdslc::driver {

// As CheckOptions::read_header. A macro is `NAME` or `NAME=VALUE`.
std::shared_ptr<check::CppHeader> read_header(const std::vector<std::string>& macros,
                                              const std::string& spelling,
                                              const std::vector<std::string>& folders,
                                              const std::vector<std::string>& names);

// The include folders with which a program is built. Starts its main source with the macros, and a mark of
// its headers' contents, so that a cached build goes stale with them.
std::vector<std::string> prepare_imports(const loops::Program& program, std::string& main_source);

}  // namespace tdslc::driver
