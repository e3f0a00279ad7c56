// Launches and scratch memory for a call on a GPU.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>
#include <utility>

#include "runtime/cuda/status.h"
#include "runtime/entry.h"

namespace tdsl {

// A device that cannot be asked gives 1, and its error comes with the first launch.
inline int64_t device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 1;
  if (cudaGetDevice(&device) == cudaSuccess) cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

inline int64_t count_processors(const Cuda& /*target*/) {
  return device_attribute(cudaDevAttrMultiProcessorCount);
}

struct Grid {
  int64_t blocks = 1;
  int64_t threads = 1;
  int shared_bytes = 0;
};

// Under kOverlap, every kernel must call await_previous_kernel() before it touches anything but inputs.
enum class Launches : uint8_t { kInTurn, kOverlap };

// Queues work on a stream until something fails, and keeps that error.
class Queue {
 public:
  explicit Queue(cudaStream_t stream, Launches launches = Launches::kInTurn)
      : stream_(stream), launches_(launches) {}

  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), Grid grid, std::common_type_t<Parameters>... arguments) {
    constexpr int kSharedWithoutAsking = 48 << 10;
    if (grid.blocks > INT32_MAX) note(cudaErrorInvalidConfiguration);
    if (grid.blocks <= 0 || !ok()) return;
    if (grid.shared_bytes > kSharedWithoutAsking) {
      note(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes));
    }
    void* addresses[] = {&arguments..., nullptr};
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(grid.blocks)),
                                    dim3(static_cast<unsigned>(grid.threads)),
                                    static_cast<size_t>(grid.shared_bytes),
                                    stream_,
                                    &overlap,
                                    next_overlaps_ ? 1U : 0U};
    note(cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), addresses));

    // The first kernel waits its turn, so the inputs are final. Code built for less than sm_90 cannot await.
    if (std::exchange(launches_, Launches::kInTurn) == Launches::kOverlap) {
      cudaFuncAttributes built{};
      next_overlaps_ = note(cudaFuncGetAttributes(&built, kernel)) && built.ptxVersion >= 90;
    }
  }

  // Gives ok().
  bool note(cudaError_t error) {
    if (ok()) error_ = error;
    return ok();
  }
  bool ok() const { return error_ == cudaSuccess; }
  cudaError_t error() const { return error_; }
  Status status() const { return status_of(error_); }
  cudaStream_t stream() const { return stream_; }

 private:
  cudaStream_t stream_;
  Launches launches_;
  bool next_overlaps_ = false;
  cudaError_t error_ = cudaSuccess;
};

// The caller's scratch memory, or the device's, taken and given back in the stream's order.
class CudaScratch {
 public:
  CudaScratch() = default;
  ~CudaScratch() {
    if (is_owned_) cudaFreeAsync(data_, stream_);
  }
  CudaScratch(const CudaScratch&) = delete;
  CudaScratch& operator=(const CudaScratch&) = delete;

  Status acquire(const Cuda& target, size_t bytes) {
    data_ = target.scratch.data;
    stream_ = target.stream;
    if (data_ != nullptr || bytes == 0) return check_scratch(target.scratch, bytes);
    const cudaError_t error = cudaMallocAsync(&data_, bytes, stream_);
    is_owned_ = error == cudaSuccess;
    // The caller may recover, so its next check must not find this error.
    if (error == cudaErrorMemoryAllocation) cudaGetLastError();
    return status_of(error);
  }

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  cudaStream_t stream_ = nullptr;
  bool is_owned_ = false;
};

inline Status needs_fault(const char* function) {
  return Status::error(
      Status::kInvalidArgument,
      "%s has subscripts that depend on data: give tdsl::Cuda a fault, from a tdsl::DeviceFault", function);
}

}  // namespace tdsl
