// Runs a reduction that calls special.h, and compares it with the plain formula in double precision.
#include <cmath>
#include <cstdio>

#include "tails.tdsl.h"
#ifdef SPECIAL_ON_GPU
#include "runtime/tensor_cuda.h"
const tdsl::Cuda kTarget;
const auto& kMemory = tdsl::kDevice;
#else
#include "runtime/tensor.h"
const tdsl::Cpu kTarget;
const auto& kMemory = tdsl::kHost;
#endif

int main() {
  constexpr int kRows = 7, kColumns = 1000;
  tdsl::Tensor<float, 2> z({kRows, kColumns});
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kColumns; ++j) z(i, j) = static_cast<float>(5 * i + j / 1000.0);
  }
  const auto thresholds = z.to(kMemory);
  auto results = tdsl::Tensor<float, 1>({kRows}).to(kMemory);
  tdsl::check(tails::log_survival(kTarget, thresholds, results));
  const auto y = results.to(tdsl::kHost);

  bool agrees = true;
  std::printf("from  log survival         exact\n");
  for (int i = 0; i < kRows; ++i) {
    double exact = 0;
    for (int j = 0; j < kColumns; ++j) exact += std::log(std::erfc(z(i, j) / std::sqrt(2.0)) / 2);
    std::printf("%4.0f  %12.3f  %12.3f\n", z(i, 0), y(i), exact);
    agrees = agrees && std::abs(y(i) / exact - 1) < 1e-5;
  }
  return agrees ? 0 : 1;
}
