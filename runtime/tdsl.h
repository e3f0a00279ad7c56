// All that a caller of generated code needs. It includes no CUDA header.
#pragma once

#include <cstddef>
#include <tuple>

#include "runtime/numbers.h"
#include "runtime/status.h"
#include "runtime/view.h"

struct CUstream_st;  // what a cudaStream_t points to

namespace tdsl {

// Memory that a call may use while it runs, at any address. With none, the call takes what it needs.
struct Scratch {
  void* data = nullptr;
  size_t bytes = 0;
};

// Runs on OpenMP's threads, and returns when the results are complete.
struct Cpu {
  Scratch scratch = {};
};

// Runs on the current device, and returns when the work is queued on the stream.
struct Cuda {
  CUstream_st* stream = nullptr;
  Scratch scratch = {};
  // In device memory. A function with subscripts that depend on data needs one: see DeviceFault.
  Fault* fault = nullptr;
};

// What a call on given inputs needs from its caller.
template <int... Ranks>
struct Sizes {
  // As an aggregate, this would take nvcc twice as long to compile for each further result.
  // NOLINTNEXTLINE(google-explicit-constructor): it is still initialized as one, by `= {status}`.
  Sizes(const Status& outcome = {}) : status(outcome) {}

  Status status;  // the rest is set only if this is ok
  std::tuple<Extents<Ranks>...> results;
  size_t scratch_bytes = 0;
};

}  // namespace tdsl
