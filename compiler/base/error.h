// The two ways in which a step of the compiler gives up.
#pragma once

#include <stdexcept>

namespace tdslc {

// A fault in the user's program or data: exit status 1. The message is complete, and printed as it is.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A bug in the compiler: exit status 70.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

}  // namespace tdslc
