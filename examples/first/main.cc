// Calls a TDSL function from C++, prints its result, and times it.
#include <algorithm>
#include <chrono>
#include <iostream>

#include "layers.tdsl.h"
#include "runtime/tensor.h"

using Matrix = tdsl::Tensor<float, 2>;
using Vector = tdsl::Tensor<float, 1>;

void show_result() {
  const Matrix x({2, 3}, {1, 2, 3, -1, 0, 1});
  const Matrix w({2, 3}, {1, 0, 0, 1, 1, 1});
  const Vector bias({2}, {0, 1});
  Matrix y({2, 2});
  tdsl::check(layers::dense(tdsl::Cpu{}, x, w, bias, y));
  std::cout << "gelu(x w' + bias) =\n" << y << "\n";
}

void show_speed() {
  constexpr int64_t kSize = 1024;
  Matrix x({kSize, kSize}), w({kSize, kSize}), y({kSize, kSize});
  const Vector bias({kSize});
  for (int64_t at = 0; at < x.size(); ++at) {
    x.data()[at] = static_cast<float>(at % 7 - 3);
    w.data()[at] = static_cast<float>(at % 5 - 2) / 32;
  }
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int run = 0; run < 10; ++run) {
    const auto start = std::chrono::steady_clock::now();
    tdsl::check(layers::dense(tdsl::Cpu{}, x, w, bias, y));
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  std::cout.precision(4);
  std::cout << "M = N = K = " << kSize << ": " << best.count() * 1e3 << " ms, "
            << 2e-9 * kSize * kSize * kSize / best.count() << " GFLOP/s\n";
}

int main() {
  show_result();
  show_speed();
}
