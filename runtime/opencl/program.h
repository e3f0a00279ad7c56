// Builds each export's program once for a context and device, and keeps it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "runtime/opencl/device_functions.h"
#include "runtime/opencl/status.h"

namespace tdsl {
namespace opencl {

constexpr size_t kLargestWorkGroup = 256;

struct Program {
  const char* name;  // the export's, and a digest of the source
  bool needs_f64;
  bool needs_64_bit_atomics;
  const char* source;
};

inline Status check_device(const Program& program, cl_device_id device) {
  const std::string extensions = device_text(device, CL_DEVICE_EXTENSIONS);
  const auto lacks = [&](const char* extension) { return extensions.find(extension) == std::string::npos; };
  const auto refuse = [&](const char* need) {
    return Status::error(Status::kDeviceError, "%s needs %s, which the OpenCL device '%s' lacks",
                         program.name, need, device_text(device, CL_DEVICE_NAME).c_str());
  };
  if (program.needs_f64 && lacks("cl_khr_fp64")) return refuse("f64 (cl_khr_fp64)");
  if (program.needs_64_bit_atomics && lacks("cl_khr_int64_base_atomics"))
    return refuse("64-bit atomics (cl_khr_int64_base_atomics)");
  if (info<size_t>(clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < kLargestWorkGroup)
    return refuse("work-groups of 256 items");
  return {};
}

// A program for one context and device. A kernel holds its arguments, so one thread at a time may use it.
class Build {
 public:
  std::mutex mutex;

  // Does nothing once it has succeeded.
  Status make(const Program& program, cl_context context, cl_device_id device, std::string* log) {
    if (program_) return {};
    if (Status status = check_device(program, device); !status.ok()) return status;
    const char* sources[] = {kDeviceFunctions, "\n#line 1\n", program.source};
    cl_int error = CL_SUCCESS;
    OwnedProgram built(clCreateProgramWithSource(context, 3, sources, nullptr, &error), clReleaseProgram);
    if (error != CL_SUCCESS) return status_of(error, "create a program");
    error = clBuildProgram(built.get(), 1, &device, options_for(device), nullptr, nullptr);
    if (error == CL_SUCCESS) {
      program_ = std::move(built);
      return {};
    }
    const std::string text = text_info([&](size_t room, char* to, size_t* bytes) {
      clGetProgramBuildInfo(built.get(), device, CL_PROGRAM_BUILD_LOG, room, to, bytes);
    });
    if (log != nullptr) *log = text;
    return Status::error(Status::kDeviceError, "OpenCL could not build %s (error %d):\n%s", program.name,
                         error, text.c_str());
  }

  cl_kernel kernel(const char* name, cl_int& error) {
    const auto known = kernels_.find(name);
    if (known != kernels_.end()) return known->second.get();
    cl_kernel made = clCreateKernel(program_.get(), name, &error);
    if (error == CL_SUCCESS) kernels_.emplace(name, OwnedKernel(made, clReleaseKernel));
    return made;
  }

 private:
  using OwnedProgram = std::unique_ptr<_cl_program, decltype(&clReleaseProgram)>;
  using OwnedKernel = std::unique_ptr<_cl_kernel, decltype(&clReleaseKernel)>;

  // Without -w, some drivers print their warnings.
  static const char* options_for(cl_device_id device) {
    const auto floats = info<cl_device_fp_config>(clGetDeviceInfo, device, CL_DEVICE_SINGLE_FP_CONFIG);
    return (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0
               ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
               : "-cl-std=CL1.2 -w";
  }

  OwnedProgram program_{nullptr, clReleaseProgram};
  std::map<std::string, OwnedKernel, std::less<>> kernels_;
};

// A built program holds its context, so no other context can come to have that address.
class Builds {
 public:
  // Never destroyed, as the driver may shut down first.
  static Builds& all() {
    static auto* const builds = new Builds;
    return *builds;
  }

  std::shared_ptr<Build> find(const Program& program, cl_context context, cl_device_id device) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Build>& build = builds_[context][{device, program.name}];
    if (!build) build = std::make_shared<Build>();
    return build;
  }

  void forget(cl_context context) {
    const std::lock_guard lock(mutex_);
    builds_.erase(context);
  }

 private:
  std::mutex mutex_;
  std::map<cl_context, std::map<std::tuple<cl_device_id, std::string>, std::shared_ptr<Build>>> builds_;
};

}  // namespace opencl

// Releases the programs that were built for a context, which would keep it alive. Later calls build again.
inline void release_programs(cl_context context) { opencl::Builds::all().forget(context); }

}  // namespace tdsl
