// Between the Python package and a library that `tdslc bind` builds for it. Both come from one release.
#pragma once

#include "runtime/c.h"

// NOLINTBEGIN: this is C.

// A call's are its parameters, then its results.
typedef union tdsl_argument {
  DLTensor tensor;
  int64_t integer;  // or a bool; a u64 keeps its bits
  tdsl_complex number;
} tdsl_argument;

// When a call on a GPU waits for its stream.
enum { TDSL_NEVER_WAIT, TDSL_WAIT_FOR_FAULTS, TDSL_ALWAYS_WAIT };

// Fills the results' shapes.
TDSL_C_ENTRY int tdsl_python_sizes(tdsl_context* context, const tdsl_argument* arguments,
                                   size_t* scratch_bytes);
TDSL_C_ENTRY int tdsl_python_call(tdsl_context* context, const tdsl_argument* arguments, int gpu,
                                  int waiting);
// Waits for a GPU, and gives the first fault of the calls that did not wait. A CPU's library lacks it.
TDSL_C_ENTRY int tdsl_python_faults(tdsl_context* context, int gpu);

// NOLINTEND
