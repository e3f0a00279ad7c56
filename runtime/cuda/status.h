// Faults on a GPU, for host code.
#pragma once

#include <cuda_runtime_api.h>

#include "runtime/tdsl.h"

namespace tdsl {

inline Status status_of(cudaError_t error) {
  if (error == cudaSuccess) return {};
  return Status::error(error == cudaErrorMemoryAllocation ? Status::kOutOfMemory : Status::kDeviceError,
                       "CUDA: %s", cudaGetErrorString(error));
}

// Owns a Fault in device memory, for any number of calls:
//
//   tdsl::DeviceFault fault;
//   lookup(tdsl::Cuda{stream, {}, fault.get()}, table, ids, y);
//   tdsl::Status status = fault.read(stream);
class DeviceFault {
 public:
  DeviceFault() {
    void* memory = nullptr;
    error_ = cudaMalloc(&memory, sizeof(Fault));
    fault_ = static_cast<Fault*>(memory);
    if (error_ == cudaSuccess) error_ = clear(cudaStreamPerThread);
  }
  ~DeviceFault() { cudaFree(fault_); }
  DeviceFault(const DeviceFault&) = delete;
  DeviceFault& operator=(const DeviceFault&) = delete;

  Fault* get() const { return fault_; }

  // Waits for the stream, and gives the first fault since the last read.
  Status read(cudaStream_t stream) {
    Fault fault;
    cudaError_t error = error_;
    if (error == cudaSuccess) {
      error = cudaMemcpyAsync(&fault, fault_, sizeof fault, cudaMemcpyDeviceToHost, stream);
    }
    if (error == cudaSuccess) error = clear(stream);
    return error == cudaSuccess ? fault.status() : status_of(error);
  }

 private:
  cudaError_t clear(cudaStream_t stream) {
    const cudaError_t error = cudaMemsetAsync(fault_, 0, sizeof(Fault), stream);
    return error == cudaSuccess ? cudaStreamSynchronize(stream) : error;
  }

  Fault* fault_ = nullptr;
  cudaError_t error_ = cudaSuccess;
};

}  // namespace tdsl
