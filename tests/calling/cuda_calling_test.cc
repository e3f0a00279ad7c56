// Calls on a GPU. It needs no test framework, so that the binary can be copied to a machine that has one.
#include <cstdio>
#include <string_view>

#include "kernels.tdsl.h"
#include "runtime/tensor_cuda.h"

namespace {

using tdsl::kDevice;
using tdsl::kHost;
using tdsl::Status;
using Vector = tdsl::Tensor<float, 1>;
using Matrix = tdsl::Tensor<float, 2>;

int failures = 0;

void expect(bool holds, const char* what) {
  std::printf("%s %s\n", holds ? "ok  " : "FAIL", what);
  failures += !holds;
}

void check(cudaError_t error) { tdsl::check(tdsl::status_of(error)); }

template <int Rank>
bool holds(const tdsl::Tensor<float, Rank>& tensor, std::initializer_list<float> values) {
  const auto copy = tensor.to(kHost);
  return std::equal(values.begin(), values.end(), copy.data(), copy.data() + copy.size());
}

void test_strides(cudaStream_t stream) {
  const Vector x = Vector({5}, {9, 1, 2, 3, 4}).to(kDevice);
  Matrix c({2, 2}, kDevice);
  const tdsl::View<const float, 2> transposed(x.data() + 1, {2, 2}, {1, 2}),
      reversed(x.data() + 4, {2, 2}, {-2, -1});
  tdsl::check(kernels::product(tdsl::Cuda{stream}, transposed, reversed, c));
  expect(holds(c, {10, 6, 16, 10}), "misaligned, transposed and reversed inputs");
  expect(kernels::add(tdsl::Cuda{stream}, c, c, c).code() == Status::kInvalidArgument, "overlap is refused");
}

void test_scratch_and_graphs(cudaStream_t stream) {
  Vector x = Vector({3}, {1, 2, 3}).to(kDevice), y({3}, kDevice);
  tdsl::check(kernels::mirror(tdsl::Cuda{stream}, x, y));
  expect(holds(y, {6, 4, 2}), "the call takes its own scratch");

  const size_t bytes = kernels::mirror_sizes(tdsl::Cuda{}, x.extents()).scratch_bytes;
  tdsl::Tensor<uint8_t, 1> scratch({static_cast<int64_t>(bytes) + 1}, kDevice);
  expect(kernels::mirror(tdsl::Cuda{stream, {scratch.data(), 1}}, x, y).code() == Status::kOutOfMemory,
         "too little scratch is refused");

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  tdsl::check(kernels::mirror(tdsl::Cuda{stream, {scratch.data() + 1, bytes}}, x, y));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  const float next[] = {5, 6, 7};
  kDevice.copy(x.data(), next, sizeof next);
  check(cudaGraphLaunch(executable, stream));
  expect(holds(y, {14, 12, 10}), "a captured call replays on new data");
}

void test_failed_allocation(cudaStream_t stream) {
  const Vector x = Vector({1}, {3}).to(kDevice);
  Vector y({1}, kDevice);
  const auto fold = [&](int64_t count) {
    return kernels::folded(tdsl::Cuda{stream}, {x.data(), {count}, {0}}, tdsl::View<float, 0>(y.data()));
  };
  expect(fold(int64_t{1} << 40).code() == Status::kOutOfMemory, "a failed allocation is reported");
  expect(cudaGetLastError() == cudaSuccess, "it is not left for the caller's next check");
  expect(holds(y, {0}) && fold(2).ok() && holds(y, {72}), "it writes nothing, and the next call works");
}

void test_faults(cudaStream_t stream) {
  const Vector x = Vector({2}, {5, 6}).to(kDevice);
  Vector y({2}, kDevice);
  tdsl::DeviceFault fault;
  const auto gather = [&](int64_t first) {
    const auto at = tdsl::Tensor<int64_t, 1>({2}, {first, 0}).to(kDevice);
    tdsl::check(kernels::gather(tdsl::Cuda{stream, {}, fault.get()}, x, at, y));
    return fault.read(stream);
  };
  const Status status = gather(77);
  expect(status.code() == Status::kOutOfRange &&
             std::string_view(status.message()).find("77") != std::string::npos,
         "a subscript out of range is reported");
  expect(gather(1).ok() && holds(y, {6, 5}), "the next call is clean");
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  test_strides(stream);
  test_scratch_and_graphs(stream);
  test_failed_allocation(stream);
  test_faults(stream);
  expect(holds(Vector({2}, {1.5, -2.5}).to(kDevice).as<int32_t>().as<float>(), {1, -2}), "converting copies");
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("FAIL %s\n", error.what());
  return 1;
}
