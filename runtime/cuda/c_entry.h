// A C entry point on a GPU.
#pragma once

#include "runtime/c_entry.h"
#include "runtime/cuda/status.h"

namespace tdsl {

static_assert(sizeof(Fault) <= TDSL_FAULT_BYTES);

// Makes a GPU the current one, for as long as this lives.
class CurrentDevice {
 public:
  CurrentDevice() = default;
  ~CurrentDevice() {
    if (previous_ >= 0) cudaSetDevice(previous_);
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  Status become(int device) {
    int current = 0;
    const cudaError_t error = cudaGetDevice(&current);
    if (error != cudaSuccess || current == device) return status_of(error);
    previous_ = current;
    return status_of(cudaSetDevice(device));
  }

 private:
  int previous_ = -1;
};

class CudaEntry : public CEntry {
 public:
  CudaEntry(const char* function, tdsl_context* context) : CEntry(function, context, true) {}

  // Moves to the tensors' GPU.
  bool is_ready() {
    if (code() == TDSL_OK && gpu_ >= 0) fail_unless(device_.become(gpu_));
    return code() == TDSL_OK;
  }

  Cuda target() const {
    if (context_ == nullptr) return {};
    return {static_cast<cudaStream_t>(context_->stream), scratch(), static_cast<Fault*>(context_->fault)};
  }

 private:
  CurrentDevice device_;
};

}  // namespace tdsl

// Weak, so that any number of generated libraries link into one program.
// NOLINTNEXTLINE(misc-definitions-in-headers)
TDSL_C_ENTRY __attribute__((weak)) int tdsl_read_fault(tdsl_context* context) {
  if (context == nullptr || context->fault == nullptr) {
    return tdsl::report(context,
                        tdsl::Status::error(tdsl::Status::kInvalidArgument, "the context has no fault"));
  }
  return tdsl::report(context, tdsl::take_fault(static_cast<tdsl::Fault*>(context->fault),
                                                static_cast<cudaStream_t>(context->stream)));
}
