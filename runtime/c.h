// All that a C caller of generated code needs. See docs/c.md.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "dlpack/dlpack.h"

#ifdef __cplusplus
#define TDSL_C_ENTRY extern "C"
#else
#define TDSL_C_ENTRY
#endif

// NOLINTBEGIN: this is C.

// What an entry point returns.
enum {
  TDSL_OK,
  TDSL_INVALID_ARGUMENT,  // an entry check failed, and nothing was written
  TDSL_OUT_OF_RANGE,      // a subscript that depends on data; the results are unspecified
  TDSL_OUT_OF_MEMORY,     // too little scratch was given, or none could be had
  TDSL_DEVICE_ERROR,      // CUDA refused a call
};

enum { TDSL_FAULT_BYTES = 64 };

// Start from all zeros. Calls made at once need one each.
typedef struct tdsl_context {
  void* stream;   // a cudaStream_t
  void* fault;    // TDSL_FAULT_BYTES of zeros on the GPU, for an export with subscripts that depend on data
  void* scratch;  // with none, the call takes what it needs
  size_t scratch_bytes;
  char message[512];  // set by a call that fails
} tdsl_context;

typedef struct tdsl_complex {
  double re, im;
} tdsl_complex;

// Waits for the context's stream, and gives and clears its fault. Every generated .cu file defines it.
TDSL_C_ENTRY int tdsl_read_fault(tdsl_context* context);

// NOLINTEND
