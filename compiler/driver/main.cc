// Turns every way of ending into a message and an exit status.
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>

#include "compiler/driver/failure.h"
#include "compiler/driver/options.h"

namespace tdslc::driver {
namespace {

constexpr int kFault = 1, kUsage = 2, kInternal = 70;
// Only the pages that are used cost memory.
constexpr size_t kStackBytes = 512 << 20;

void report_crash(int /*signal*/) {
  constexpr std::string_view kMessage = "internal error: tdslc or the code that it generated crashed\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kInternal);
}

void catch_crashes() {
  static char memory[1 << 16];
  const stack_t stack{.ss_sp = memory, .ss_size = sizeof memory};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = report_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigaction(signal, &action, nullptr);
}

int run_and_report(const std::vector<std::string>& arguments) {
  try {
    const int status = dispatch(arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
      fail(std::string("cannot write to standard output: ") + std::strerror(errno));
    }
    return status;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "error: %s\nSee `tdslc --help`.\n", error.what());
    return kUsage;
  } catch (const UserError& error) {
    std::fflush(stdout);
    std::fprintf(stderr, std::string_view(error.what()).ends_with('\n') ? "%s" : "%s\n", error.what());
    return kFault;
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
    return kFault;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "internal error: %s\n", error.what());
    return kInternal;
  }
}

struct Job {
  std::vector<std::string> arguments;
  int status = kInternal;
};

void* run_job(void* pointer) {
  Job& job = *static_cast<Job*>(pointer);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  catch_crashes();
  job.status = run_and_report(job.arguments);
  return nullptr;
}

}  // namespace
}  // namespace tdslc::driver

int main(int argc, char** argv) {
  using namespace tdslc::driver;
  // Signals go to the thread that works, which holds them back while it publishes files.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  signal(SIGXFSZ, SIG_IGN);

  Job job{{argv + 1, argv + argc}};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread;
  if (const int error = pthread_create(&thread, &attributes, run_job, &job)) {
    std::fprintf(stderr, "error: cannot start a thread: %s\n", std::strerror(error));
    return kFault;
  }
  pthread_join(thread, nullptr);
  return job.status;
}
