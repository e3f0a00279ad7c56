// cub_histogram COUNT: prints the microseconds that CUB takes for a 256-bin histogram of random bytes.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_histogram.cuh>
#include <random>
#include <vector>

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int count = std::atoi(argv[1]);
  std::vector<uint64_t> random(count / 8 + 1);
  std::generate(random.begin(), random.end(), std::mt19937_64());
  uint8_t* samples = nullptr;
  int* bins = nullptr;
  check(cudaMalloc(&samples, count));
  check(cudaMalloc(&bins, 256 * sizeof(int)));
  check(cudaMemcpy(samples, random.data(), count, cudaMemcpyHostToDevice));

  void* scratch = nullptr;
  size_t scratch_bytes = 0;
  const auto call = [&] {
    check(cub::DeviceHistogram::HistogramEven(scratch, scratch_bytes, samples, bins, 257, 0, 256, count));
  };
  call();
  check(cudaMalloc(&scratch, scratch_bytes));

  // As `tdslc bench` times: a warm-up, then the median of 5 batches.
  constexpr int kCalls = 100;
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  std::vector<float> milliseconds(6);
  for (float& batch : milliseconds) {
    check(cudaEventRecord(start));
    for (int each = 0; each < kCalls; ++each) call();
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&batch, start, stop));
  }
  std::sort(milliseconds.begin() + 1, milliseconds.end());
  std::printf("%f\n", 1e3 * milliseconds[3] / kCalls);
}
