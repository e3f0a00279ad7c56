// Runs other programs, without a shell.
#pragma once

#include <string>
#include <vector>

namespace tdslc::driver {

struct Finished {
  bool succeeded = false;
  std::string output;  // standard output and standard error
};

// Looks the program up in PATH, and runs it in `folder`. One that cannot be started is a UserError, which
// ends in the advice.
Finished run_process(const std::vector<std::string>& command, const std::string& folder,
                     const std::string& advice);

}  // namespace tdslc::driver
