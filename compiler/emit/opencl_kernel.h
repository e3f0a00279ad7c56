// One kernel of Loop IR as OpenCL C.
#pragma once

#include <string>

#include "compiler/emit/kernel.h"

namespace tdslc::emit {

// Each buffer is passed as a handle and an offset in elements.
KernelParameters write_opencl_kernel(Writer& out, const loops::Program& program, const loops::Kernel& kernel,
                                     const std::string& name);

}  // namespace tdslc::emit
