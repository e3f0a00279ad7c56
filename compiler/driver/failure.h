// Faults that have no place in a source file.
#pragma once

#include <stdexcept>
#include <string>

#include "compiler/base/error.h"

namespace tdslc::driver {

// A wrong command line: exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A fault in the data or the machine: exit status 1.
[[noreturn]] inline void fail(const std::string& problem) { throw UserError("error: " + problem + "\n"); }

}  // namespace tdslc::driver
