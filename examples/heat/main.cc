// Cools a unit square, and compares its centre with the exact solution.
#include <cmath>
#include <cstdio>

#include "heat.tdsl.h"
#include "runtime/tensor.h"

int main() {
  constexpr int64_t kPoints = 127, kSteps = 1000;
  constexpr double kRate = 0.2, kSpacing = 1.0 / (kPoints + 1);
  tdsl::Tensor<double, 2> u({kPoints, kPoints});
  tdsl::check(heat::arch(tdsl::Cpu{}, kPoints, u));

  std::printf("  time    centre     exact\n");
  for (int round = 1; round <= 5; ++round) {
    tdsl::check(heat::diffuse(tdsl::Cpu{}, u, kRate, kSteps));
    const double time = kRate * kSpacing * kSpacing * kSteps * round;
    std::printf("%.4f  %.6f  %.6f\n", time, u(kPoints / 2, kPoints / 2), std::exp(-2 * M_PI * M_PI * time));
  }
}
