// Times generated pointwise functions, for convert.py. One program takes many, which saves their builds.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

#ifdef __CUDACC__
#include "runtime/tensor_cuda.h"
#else
#include "runtime/tensor.h"
#endif

namespace timing {

#ifdef __CUDACC__
using Target = tdsl::Cuda;
inline const auto& kMemory = tdsl::kDevice;
constexpr int kCallsInBatch = 20;
inline void wait() { tdsl::check(tdsl::status_of(cudaDeviceSynchronize())); }
#else
using Target = tdsl::Cpu;
inline const auto& kMemory = tdsl::kHost;
constexpr int kCallsInBatch = 2;
inline void wait() {}
#endif

template <class From, class To>
using Pointwise = tdsl::Status (*)(const Target&, tdsl::View<const From, 1>, tdsl::View<To, 1>);

// Holds one input, which every pass reads the start of.
template <class From>
class Timer {
 public:
  Timer(int64_t traffic, tdsl::Status (*fill)(const Target&, int64_t, tdsl::View<From, 1>))
      : traffic_(traffic), input_({traffic / int64_t{sizeof(From)}}, kMemory), output_({traffic}, kMemory) {
    tdsl::check(fill(Target{}, input_.size(), input_));
  }

  // Prints the name, and the median of five batches in GB/s, read and written.
  template <class To>
  void time(const char* name, Pointwise<From, To> function) {
    constexpr int64_t kWidth = sizeof(From) + sizeof(To);
    const int64_t count = traffic_ / kWidth / 4096 * 4096;
    const tdsl::View<const From, 1> x(input_.data(), {count});
    const tdsl::View<To, 1> y(reinterpret_cast<To*>(output_.data()), {count});
    tdsl::check(function(Target{}, x, y));
    std::array<double, 5> seconds{};
    for (double& batch : seconds) {
      wait();
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < kCallsInBatch; ++call) tdsl::check(function(Target{}, x, y));
      wait();
      batch = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(seconds.begin(), seconds.end());
    std::printf("%s %f\n", name, static_cast<double>(count * kWidth * kCallsInBatch) / seconds[2] / 1e9);
  }

 private:
  int64_t traffic_;
  tdsl::Tensor<From, 1> input_;
  tdsl::Tensor<uint8_t, 1> output_;
};

}  // namespace timing
