// Whether a CUDA kernel may start while the one before it still runs, and wait for it on the GPU.
#pragma once

#include "compiler/loops/program.h"

namespace tdslc::emit {

// That hides most of a launch's latency, at the price of `__restrict__` on all but the inputs: nvcc moves a
// restricted load above the wait. So it is for programs with a counted loop, whose launches are many.
bool overlaps_launches(const loops::Program& program);

// Whether global memory is one that no kernel of the call writes.
bool is_input(const loops::Program& program, const loops::Memory& memory);

}  // namespace tdslc::emit
