// An OpenCL device, as opencl.cc offers it to tdslc. Being compiled on demand, it spares tdslc the library.
#pragma once

#include <cstddef>

#include "runtime/status.h"

namespace tdslc::harness {

// A buffer is a cl_mem. Every operation is complete when it returns.
struct OpenClDevice {
  void* queue;
  tdsl::Status (*allocate)(size_t bytes, void** buffer);
  void (*release)(void* buffer);
  tdsl::Status (*fill)(void* buffer, unsigned char value, size_t bytes);
  tdsl::Status (*upload)(void* buffer, const void* from, size_t bytes);
  tdsl::Status (*download)(void* to, const void* buffer, size_t bytes);
  tdsl::Status (*finish)();
};

// `tdslc_open` takes the first device whose platform's or own name holds `wanted`, and a GPU before others.
using OpenFunction = void(const char* wanted, OpenClDevice& device, tdsl::Status& status);

}  // namespace tdslc::harness
