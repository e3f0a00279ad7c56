// Python's callers own no fault, so their library does.
#pragma once

#include <mutex>

#include "runtime/cuda/c_entry.h"
#include "runtime/python/calls.h"

namespace tdsl::python {

// Each GPU has its own copy of these.
static __device__ Fault awaited_fault, deferred_fault;
static std::mutex owner_of_awaited_fault;

template <class Call>
int call_on_gpu(tdsl_context* context, int gpu, int waiting, bool can_fault, const Call& call) {
  if (!can_fault && waiting != TDSL_ALWAYS_WAIT) return call();
  CurrentDevice device;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  Status status = device.become(gpu);
  if (status.ok())
    status = status_of(cudaStreamIsCapturing(static_cast<cudaStream_t>(context->stream), &capture));
  const bool waits = waiting != TDSL_NEVER_WAIT && capture == cudaStreamCaptureStatusNone;
  if (status.ok())
    status = status_of(cudaGetSymbolAddress(&context->fault, waits ? awaited_fault : deferred_fault));
  if (!status.ok()) return report(context, status);
  if (!waits) return call();

  const std::lock_guard<std::mutex> lock(owner_of_awaited_fault);
  const int code = call();
  return code != TDSL_OK ? code : tdsl_read_fault(context);
}

}  // namespace tdsl::python

// NOLINTNEXTLINE(misc-definitions-in-headers): a library has one source.
int tdsl_python_faults(tdsl_context* context, int gpu) {
  tdsl::CurrentDevice device;
  tdsl::Status status = device.become(gpu);
  if (status.ok()) status = tdsl::status_of(cudaDeviceSynchronize());
  if (status.ok())
    status = tdsl::status_of(cudaGetSymbolAddress(&context->fault, tdsl::python::deferred_fault));
  return status.ok() ? tdsl_read_fault(context) : tdsl::report(context, status);
}
