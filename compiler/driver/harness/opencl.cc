// Opens the OpenCL device that `--target opencl` runs on.
#include "opencl.h"

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/opencl/status.h"

namespace {

using tdsl::Status;
using namespace tdsl::opencl;

cl_context context;
cl_command_queue queue;

std::vector<cl_device_id> all_devices() {
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl_platform_id> platforms(count);
  clGetPlatformIDs(count, platforms.data(), nullptr);
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    devices.resize(devices.size() + count);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data() + devices.size() - count, nullptr);
  }
  std::stable_partition(devices.begin(), devices.end(), [](cl_device_id device) {
    return (info<cl_device_type>(clGetDeviceInfo, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return devices;
}

std::string name_of(cl_device_id device) {
  const auto platform = info<cl_platform_id>(clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const std::string maker = text_info([&](size_t room, char* to, size_t* bytes) {
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, room, to, bytes);
  });
  return maker + ": " + device_text(device, CL_DEVICE_NAME);
}

Status open_device(const char* wanted) {
  std::string others;
  for (cl_device_id device : all_devices()) {
    if (name_of(device).find(wanted) == std::string::npos) {
      others += "\n  " + name_of(device);
      continue;
    }
    cl_int error = CL_SUCCESS;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &error);
    if (error == CL_SUCCESS) queue = clCreateCommandQueue(context, device, 0, &error);
    return status_of(error, ("open " + name_of(device)).c_str());
  }
  if (others.empty()) {
    return Status::error(Status::kDeviceError,
                         "no OpenCL device was found: install a driver, such as PoCL for the CPU");
  }
  return Status::error(Status::kDeviceError, "TDSL_OPENCL_DEVICE is '%s', which is in no device's name:%s",
                       wanted, others.c_str());
}

Status finish() { return status_of(clFinish(queue), "finish its work"); }

Status allocate(size_t bytes, void** buffer) {
  cl_int error = CL_SUCCESS;
  *buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, &error);
  return status_of(error, "allocate a buffer");
}

void release(void* buffer) { clReleaseMemObject(static_cast<cl_mem>(buffer)); }

Status fill(void* buffer, unsigned char value, size_t bytes) {
  const cl_int error =
      clEnqueueFillBuffer(queue, static_cast<cl_mem>(buffer), &value, 1, 0, bytes, 0, nullptr, nullptr);
  return error == CL_SUCCESS ? finish() : status_of(error, "fill a buffer");
}

Status upload(void* buffer, const void* from, size_t bytes) {
  return status_of(
      clEnqueueWriteBuffer(queue, static_cast<cl_mem>(buffer), CL_TRUE, 0, bytes, from, 0, nullptr, nullptr),
      "write a buffer");
}

Status download(void* to, const void* buffer, size_t bytes) {
  cl_mem from = static_cast<cl_mem>(const_cast<void*>(buffer));
  return status_of(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, bytes, to, 0, nullptr, nullptr),
                   "read a buffer");
}

}  // namespace

extern "C" void tdslc_open(const char* wanted, tdslc::harness::OpenClDevice& device, Status& status) {
  status = open_device(wanted);
  device = {queue, allocate, release, fill, upload, download, finish};
}
