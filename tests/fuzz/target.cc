#include "tests/fuzz/target.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "compiler/base/error.h"

namespace tdslc::fuzz {

std::string file_with(std::string_view contents) {
  static const int file = memfd_create("input", 0);
  const auto size = static_cast<ssize_t>(contents.size());
  require(pwrite(file, contents.data(), size, 0) == size && ftruncate(file, size) == 0,
          "the file is written");
  return "/proc/self/fd/" + std::to_string(file);
}

void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "ERROR: it does not hold that %s\n", property);
  std::abort();
}

}  // namespace tdslc::fuzz

// libFuzzer's own limits are in wall time, which means little on a busy machine. These are in processor time.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  signal(SIGXCPU, [](int) { raise(SIGUSR1); });  // libFuzzer stops, and prints its totals
  signal(SIGVTALRM, [](int) { tdslc::fuzz::require(false, "an input takes less than 30 s"); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const itimerval limit{.it_value = {.tv_sec = 30}};
  setitimer(ITIMER_VIRTUAL, &limit, nullptr);
  try {
    tdslc::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  } catch (const tdslc::UserError& error) {
    tdslc::fuzz::require(std::string_view(error.what()).find("error: ") != std::string_view::npos,
                         "a refusal says 'error: '");
  }
  return 0;
}
