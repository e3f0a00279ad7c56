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
constexpr int kCallsInBatch = 1;
inline void wait() {}
#endif

template <class From, class To>
using Pointwise = tdsl::Status (*)(const Target&, tdsl::View<const From, 1>, tdsl::View<To, 1>);

// Holds one input, which every pass reads the start of.
template <class From>
class Timer {
 public:
  Timer(int64_t traffic, tdsl::Status (*fill)(const Target&, int64_t, tdsl::View<From, 1>),
        Pointwise<float, float> copy)
      : traffic_(traffic),
        copy_(copy),
        input_({traffic / int64_t{sizeof(From)}}, kMemory),
        output_({traffic}, kMemory) {
    tdsl::check(fill(Target{}, input_.size(), input_));
  }

  // Prints the name and the medians of five batches in GB/s, read and written: its own, and the copy's. The
  // two take turns, as a shared machine's speed drifts.
  template <class To>
  void time(const char* name, Pointwise<From, To> function) {
    std::array<double, 5> own{}, copy{};
    rate_of(function);
    for (size_t batch = 0; batch < own.size(); ++batch) {
      copy[batch] = rate_of(copy_);
      own[batch] = rate_of(function);
    }
    std::sort(own.begin(), own.end());
    std::sort(copy.begin(), copy.end());
    std::printf("%s %f %f\n", name, own[2], copy[2]);
  }

 private:
  template <class In, class Out>
  double rate_of(Pointwise<In, Out> function) {
    constexpr int64_t kWidth = sizeof(In) + sizeof(Out);
    const int64_t count = traffic_ / kWidth / 4096 * 4096;
    const tdsl::View<const In, 1> x(reinterpret_cast<const In*>(input_.data()), {count});
    const tdsl::View<Out, 1> y(reinterpret_cast<Out*>(output_.data()), {count});
    wait();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCallsInBatch; ++call) tdsl::check(function(Target{}, x, y));
    wait();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    return static_cast<double>(count * kWidth * kCallsInBatch) / seconds.count() / 1e9;
  }

  int64_t traffic_;
  Pointwise<float, float> copy_;
  tdsl::Tensor<From, 1> input_;
  tdsl::Tensor<uint8_t, 1> output_;
};

}  // namespace timing
