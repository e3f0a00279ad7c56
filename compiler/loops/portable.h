// What a kernel may ask of any OpenCL device.
#pragma once

#include <cstdint>

#include "compiler/loops/kernel.h"

namespace tdslc::loops {

constexpr int64_t kPortableThreads = 256;
constexpr int64_t kPortableSharedBytes = 32 << 10;

// Whether it keeps to those limits, and has no shuffle and no Matrix statement.
bool is_portable(const Kernel& kernel);

}  // namespace tdslc::loops
