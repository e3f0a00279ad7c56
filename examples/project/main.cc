// The least that calls a TDSL function.
#include <cstdio>

#include "signals.tdsl.h"

int main() {
  const float x[] = {-1, 2, 3};
  float y[3];
  const tdsl::Status status = signals::rectify(tdsl::Cpu{}, {x, {3}}, 2, {y, {3}});
  if (!status.ok()) {
    std::fprintf(stderr, "%s\n", status.message());
    return 1;
  }
  std::printf("%g %g %g\n", y[0], y[1], y[2]);
}
