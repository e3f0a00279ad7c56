#include "compiler/driver/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "compiler/driver/failure.h"

namespace tdslc::driver {
namespace {

std::string drain(int descriptor) {
  std::string text;
  char buffer[4096];
  for (ssize_t count; (count = read(descriptor, buffer, sizeof buffer)) > 0;) text.append(buffer, count);
  close(descriptor);
  return text;
}

}  // namespace

Finished run_process(const std::vector<std::string>& command, const std::string& folder,
                     const std::string& advice) {
  std::vector<char*> arguments;
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);

  int output[2];
  if (pipe2(output, O_CLOEXEC) != 0) fail(fmt::format("cannot make a pipe: {}", std::strerror(errno)));
  // The child shares this memory until it has started the program, so it can report why it could not.
  volatile int start_error = 0;
  const pid_t child = vfork();
  if (child == 0) {
    if (dup2(output[1], 1) >= 0 && dup2(output[1], 2) >= 0 && chdir(folder.c_str()) == 0) {
      execvp(arguments[0], arguments.data());
    }
    start_error = errno;
    _exit(127);
  }
  if (child < 0) start_error = errno;
  close(output[1]);

  Finished finished{.output = drain(output[0])};
  int status = 0;
  finished.succeeded = child > 0 && waitpid(child, &status, 0) == child && status == 0;
  if (start_error) fail(fmt::format("cannot run {}: {}\n{}", command[0], std::strerror(start_error), advice));
  return finished;
}

}  // namespace tdslc::driver
