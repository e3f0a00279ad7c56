// Lets a Tensor live on the current GPU: `auto y = x.to(tdsl::kDevice);`
#pragma once

#include "runtime/cuda/status.h"
#include "runtime/tensor.h"

namespace tdsl {

// Each operation waits for all of the device's work, so that a tensor is safe to use on any stream.
inline constexpr Memory kDevice = {[](size_t bytes) {
                                     void* data = nullptr;
                                     if (bytes == 0) return data;
                                     check(status_of(cudaMalloc(&data, bytes)));
                                     std::unique_ptr<void, cudaError_t (*)(void*)> owner(data, cudaFree);
                                     check(status_of(cudaMemset(data, 0, bytes)));
                                     check(status_of(cudaDeviceSynchronize()));
                                     return owner.release();
                                   },
                                   [](void* data) { cudaFree(data); },
                                   [](void* to, const void* from, size_t bytes) {
                                     if (bytes == 0) return;
                                     check(status_of(cudaDeviceSynchronize()));
                                     check(status_of(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)));
                                     check(status_of(cudaDeviceSynchronize()));
                                   }};

}  // namespace tdsl
