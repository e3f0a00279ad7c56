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

inline cudaError_t clear_fault(Fault* on_device, cudaStream_t stream) {
  const cudaError_t error = cudaMemsetAsync(on_device, 0, sizeof(Fault), stream);
  return error == cudaSuccess ? cudaStreamSynchronize(stream) : error;
}

// Waits for the stream, and gives the first fault since the last time.
inline Status take_fault(Fault* on_device, cudaStream_t stream) {
  Fault fault;
  cudaError_t error = cudaMemcpyAsync(&fault, on_device, sizeof fault, cudaMemcpyDeviceToHost, stream);
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  if (error == cudaSuccess && fault.happened != 0) error = clear_fault(on_device, stream);
  return error == cudaSuccess ? fault.status() : status_of(error);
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
    if (error_ == cudaSuccess) error_ = clear_fault(fault_, cudaStreamPerThread);
  }
  ~DeviceFault() { cudaFree(fault_); }
  DeviceFault(const DeviceFault&) = delete;
  DeviceFault& operator=(const DeviceFault&) = delete;

  Fault* get() const { return fault_; }

  Status read(cudaStream_t stream) {
    return error_ == cudaSuccess ? take_fault(fault_, stream) : status_of(error_);
  }

 private:
  Fault* fault_ = nullptr;
  cudaError_t error_ = cudaSuccess;
};

}  // namespace tdsl
