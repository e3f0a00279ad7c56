// All that generated host code for OpenCL includes: its launches.
#pragma once

#include "runtime/opencl/buffers.h"
#include "runtime/opencl/program.h"
#include "runtime/random.h"

namespace tdsl {

// A device that cannot be asked gives 1, and its error comes with the call.
inline int64_t count_processors(const OpenCl& target) {
  cl_device_id device = opencl::device_of(target.queue);
  return std::max<int64_t>(opencl::info<cl_uint>(clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
}

namespace opencl {

struct Grid {
  int64_t groups = 1;
  int64_t items = 1;  // in a group
};

// Builds a program if need be, and then queues its kernels until something fails. It keeps that error.
class Queue {
 public:
  Queue(const OpenCl& target, const Program& program, std::string* log = nullptr)
      : queue_(target.queue), status_(open(program, log)) {}

  template <class... Arguments>
  void launch(const char* name, Grid grid, Arguments... arguments) {
    if (grid.groups <= 0 || !ok()) return;
    const std::lock_guard lock(build_->mutex);
    cl_int error = CL_SUCCESS;
    cl_kernel kernel = build_->kernel(name, error);
    [[maybe_unused]] cl_uint place = 0;
    (pass(kernel, place, error, arguments), ...);
    const auto items = static_cast<size_t>(grid.items);
    const size_t all = static_cast<size_t>(grid.groups) * items;
    if (error == CL_SUCCESS)
      error = clEnqueueNDRangeKernel(queue_, kernel, 1, nullptr, &all, &items, 0, nullptr, nullptr);
    if (error != CL_SUCCESS) status_ = status_of(error, (std::string("launch ") + name).c_str());
  }

  // Waits for the queue: OpenCL has no loop that a device can end.
  bool read(BufferPointer<bool> flag) {
    if (!ok()) return false;
    cl_uchar value = 0;
    status_ = status_of(
        clEnqueueReadBuffer(queue_, flag.buffer, CL_TRUE, flag.offset, 1, &value, 0, nullptr, nullptr),
        "read a loop's condition");
    return ok() && value != 0;
  }

  bool ok() const { return status_.ok(); }
  Status status() const { return status_; }

 private:
  Status open(const Program& program, std::string* log) {
    cl_context context = context_of(queue_);
    if (context == nullptr)
      return Status::error(Status::kInvalidArgument, "%s: give tdsl::OpenCl a queue", program.name);
    const auto properties =
        info<cl_command_queue_properties>(clGetCommandQueueInfo, queue_, CL_QUEUE_PROPERTIES);
    if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
      return Status::error(Status::kInvalidArgument, "%s: the queue must run in order", program.name);
    cl_device_id device = device_of(queue_);
    build_ = Builds::all().find(program, context, device);
    const std::lock_guard lock(build_->mutex);
    return build_->make(program, context, device, log);
  }

  template <class T>
  static void pass(cl_kernel kernel, cl_uint& place, cl_int& error, T value) {
    if (error == CL_SUCCESS) error = clSetKernelArg(kernel, place++, sizeof value, &value);
  }

  template <class T>
  static void pass(cl_kernel kernel, cl_uint& place, cl_int& error, BufferPointer<T> pointer) {
    pass(kernel, place, error, pointer.buffer);
    pass(kernel, place, error, pointer.offset);
  }

  // The device only hands a site's address back.
  static void pass(cl_kernel kernel, cl_uint& place, cl_int& error, const char* site) {
    pass(kernel, place, error, reinterpret_cast<cl_ulong>(site));
  }

  cl_command_queue queue_;
  std::shared_ptr<Build> build_;
  Status status_;
};

inline Status check_fault(const OpenCl& target, const char* function) {
  if (target.fault != nullptr && bytes_of(target.fault) >= sizeof(Fault)) return {};
  return Status::error(
      Status::kInvalidArgument,
      "%s has subscripts that depend on data: give tdsl::OpenCl a fault, from a tdsl::OpenClFault", function);
}

}  // namespace opencl
}  // namespace tdsl
