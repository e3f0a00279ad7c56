// A program of its own, without GoogleTest, so that nvcc alone builds it.
#include "runtime/cuda/vec.h"
#include "runtime/vec_checks_test.h"

namespace tdsl::checks {
namespace {

template <int N, class Body, class In, class Out>
__global__ void each_vector(Body body, const Array<In>* in, Array<Out>* out) {
  body(static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x) * N, in[0].at, in[1].at, in[2].at, out->at);
}

template <int N>
struct OnDevice {
  static constexpr int kLanes = N;

  template <class Body, class In, class Out>
  static void run(Body body, const Array<In>* in, Array<Out>* out) {
    Array<In>* device_in;
    Array<Out>* device_out;
    cudaMalloc(&device_in, 3 * sizeof *in);
    cudaMalloc(&device_out, sizeof *out);
    cudaMemcpy(device_in, in, 3 * sizeof *in, cudaMemcpyHostToDevice);
    cudaMemcpy(device_out, out, sizeof *out, cudaMemcpyHostToDevice);
    each_vector<N><<<kCount / N / 128, 128>>>(body, device_in, device_out);
    cudaMemcpy(out, device_out, sizeof *out, cudaMemcpyDeviceToHost);
    cudaFree(device_in);
    cudaFree(device_out);
  }
};

}  // namespace
}  // namespace tdsl::checks

int main() {
  using namespace tdsl::checks;
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    puts("skipped: no GPU");
    return 0;
  }
  std::string failures = run_all({arithmetic<OnDevice<2>>, casts<OnDevice<4>>, functions<OnDevice<1>>,
                                  lanes_and_memory<OnDevice<8>>, random_numbers<OnDevice<4>>});
  if (const cudaError_t error = cudaGetLastError()) failures += cudaGetErrorString(error);
  puts(failures.empty() ? "passed" : failures.c_str());
  return failures.empty() ? 0 : 1;
}
