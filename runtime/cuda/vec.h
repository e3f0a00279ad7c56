// Vec<T, N>: the operations of scalar.h on N values in one thread's registers, for N a power of two up to 16.
// docs/numbers.md lists them. They compile for the host too, so that they can be tested without a GPU.
#pragma once

#include "runtime/cuda/vec_arithmetic.h"
#include "runtime/cuda/vec_cast.h"
#include "runtime/cuda/vec_memory.h"
#include "runtime/cuda/vec_random.h"
#include "runtime/cuda/vec_type.h"
