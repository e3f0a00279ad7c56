// OpenCL's errors, and faults on its devices, for host code.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#include "runtime/opencl/target.h"

namespace tdsl {
namespace opencl {

// `action` completes "OpenCL could not".
inline Status status_of(cl_int error, const char* action) {
  if (error == CL_SUCCESS) return {};
  const bool lacks_memory = error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY ||
                            error == CL_INVALID_BUFFER_SIZE;
  return Status::error(lacks_memory ? Status::kOutOfMemory : Status::kDeviceError,
                       "OpenCL could not %s: %s %d", action, lacks_memory ? "out of memory, error" : "error",
                       error);
}

// One of the clGet...Info calls, for a value of fixed size. It is 0 where the call fails.
template <class T, class Ask, class Object>
T info(Ask ask, Object object, cl_uint name) {
  T value{};
  ask(object, name, sizeof value, &value, nullptr);
  return value;
}

// The same for text. `ask` takes the last three arguments of such a call.
template <class Ask>
std::string text_info(const Ask& ask) {
  size_t bytes = 0;
  ask(0, nullptr, &bytes);
  std::string text(bytes + 1, '\0');
  ask(bytes, text.data(), nullptr);
  text.resize(text.find('\0'));
  return text;
}

inline std::string device_text(cl_device_id device, cl_device_info name) {
  return text_info(
      [&](size_t room, char* to, size_t* bytes) { clGetDeviceInfo(device, name, room, to, bytes); });
}

inline cl_context context_of(cl_command_queue queue) {
  return info<cl_context>(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
}

inline cl_device_id device_of(cl_command_queue queue) {
  return info<cl_device_id>(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
}

inline size_t bytes_of(cl_mem buffer) { return info<size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE); }

}  // namespace opencl

// Owns a Fault in a buffer, for any number of calls:
//
//   tdsl::OpenClFault fault(context);
//   lookup(tdsl::OpenCl{queue, nullptr, fault.get()}, table, ids, y);
//   tdsl::Status status = fault.read(queue);
class OpenClFault {
 public:
  explicit OpenClFault(cl_context context) {
    Fault none;
    buffer_ = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof none, &none, &error_);
  }
  ~OpenClFault() {
    if (buffer_ != nullptr) clReleaseMemObject(buffer_);
  }
  OpenClFault(const OpenClFault&) = delete;
  OpenClFault& operator=(const OpenClFault&) = delete;

  cl_mem get() const { return buffer_; }

  // Waits for the queue, and gives the first fault since the last read.
  Status read(cl_command_queue queue) {
    Fault fault;
    const Fault none;
    cl_int error = error_;
    if (error == CL_SUCCESS)
      error = clEnqueueReadBuffer(queue, buffer_, CL_TRUE, 0, sizeof fault, &fault, 0, nullptr, nullptr);
    if (error == CL_SUCCESS)
      error = clEnqueueWriteBuffer(queue, buffer_, CL_TRUE, 0, sizeof none, &none, 0, nullptr, nullptr);
    return error == CL_SUCCESS ? fault.status() : opencl::status_of(error, "read a fault");
  }

 private:
  cl_mem buffer_ = nullptr;
  cl_int error_ = CL_SUCCESS;
};

}  // namespace tdsl
