// Vec<T, kLanes>: the operations of scalar.h on a CPU's vectors. docs/numbers.md lists them.
#pragma once

#include "runtime/cpu/vec_arithmetic.h"
#include "runtime/cpu/vec_cast.h"
#include "runtime/cpu/vec_math.h"
#include "runtime/cpu/vec_memory.h"
#include "runtime/cpu/vec_random.h"
#include "runtime/cpu/vec_type.h"
