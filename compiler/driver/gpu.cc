// A GPU through CUDA's driver, which is loaded on demand so that tdslc runs without one.
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/driver/device.h"
#include "compiler/driver/failure.h"

// cuda.h renames functions to their current versions by macros, which must expand first.
#define TDSLC_QUOTED(name) #name
#define TDSLC_DRIVER(name) reinterpret_cast<decltype(&(name))>(symbol(TDSLC_QUOTED(name)))

namespace tdslc::driver {
namespace {

CUdeviceptr address(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

// Works in the primary context, which the runtime library inside generated code shares.
class Gpu : public Device {
 public:
  Gpu() : driver_(dlopen("libcuda.so.1", RTLD_NOW)) {
    if (!driver_) no_gpu("NVIDIA's driver is not installed");
    if (const CUresult result = TDSLC_DRIVER(cuInit)(0)) no_gpu(describe(result));
    CUdevice device = 0;
    if (const CUresult result = TDSLC_DRIVER(cuDeviceGet)(&device, 0)) no_gpu(describe(result));
    for (const auto part :
         {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}) {
      int digit = 0;
      check(TDSLC_DRIVER(cuDeviceGetAttribute)(&digit, part, device));
      compute_capability_ = 10 * compute_capability_ + digit;
    }
    CUcontext context = nullptr;
    check(TDSLC_DRIVER(cuDevicePrimaryCtxRetain)(&context, device));
    check(TDSLC_DRIVER(cuCtxSetCurrent)(context));
    check(TDSLC_DRIVER(cuStreamCreate)(&stream_, CU_STREAM_NON_BLOCKING));
    check(TDSLC_DRIVER(cuEventCreate)(&lap_start_, CU_EVENT_DEFAULT));
    check(TDSLC_DRIVER(cuEventCreate)(&lap_end_, CU_EVENT_DEFAULT));
    check(TDSLC_DRIVER(cuEventRecord)(lap_start_, stream_));
  }

  Target target() const override { return Target::Cuda; }
  int compute_capability() const override { return compute_capability_; }
  void* queue() const override { return stream_; }

  Memory allocate(size_t bytes) override {
    CUdeviceptr memory = 0;
    check(TDSLC_DRIVER(cuMemAlloc)(&memory, std::max<size_t>(bytes, 1)));
    return {reinterpret_cast<void*>(memory),
            [free = TDSLC_DRIVER(cuMemFree)](void* each) { free(address(each)); }};
  }

  void fill(void* memory, std::byte value, size_t bytes) override {
    if (bytes == 0) return;
    finish(TDSLC_DRIVER(cuMemsetD8Async)(address(memory), static_cast<unsigned char>(value), bytes, stream_));
  }

  void upload(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) finish(TDSLC_DRIVER(cuMemcpyHtoDAsync)(address(to), from, bytes, stream_));
  }

  void download(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) finish(TDSLC_DRIVER(cuMemcpyDtoHAsync)(to, address(from), bytes, stream_));
  }

  double lap() override {
    finish(TDSLC_DRIVER(cuEventRecord)(lap_end_, stream_));
    float milliseconds = 0;
    check(TDSLC_DRIVER(cuEventElapsedTime)(&milliseconds, lap_start_, lap_end_));
    check(TDSLC_DRIVER(cuEventRecord)(lap_start_, stream_));
    return milliseconds / 1e3;
  }

  Work recorded(const Work& work) override {
    check(TDSLC_DRIVER(cuStreamBeginCapture)(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    work();
    CUgraph graph = nullptr;
    check(TDSLC_DRIVER(cuStreamEndCapture)(stream_, &graph));
    CUgraphExec executable = nullptr;
    check(TDSLC_DRIVER(cuGraphInstantiateWithFlags)(&executable, graph, 0));
    check(TDSLC_DRIVER(cuGraphDestroy)(graph));
    const std::shared_ptr<CUgraphExec_st> owner(executable, TDSLC_DRIVER(cuGraphExecDestroy));
    return [this, owner] { check(TDSLC_DRIVER(cuGraphLaunch)(owner.get(), stream_)); };
  }

 private:
  void* symbol(const char* name) const {
    void* function = dlsym(driver_, name);
    if (!function) fail(fmt::format("NVIDIA's driver is too old: it lacks {}", name));
    return function;
  }

  std::string describe(CUresult result) const {
    const char* text = nullptr;
    TDSLC_DRIVER(cuGetErrorString)(result, &text);
    return text ? text : fmt::format("error {}", static_cast<int>(result));
  }

  void check(CUresult result) const {
    if (result == CUDA_SUCCESS) return;
    if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("the GPU is out of memory");
    const bool kernel_crashed =
        result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_MISALIGNED_ADDRESS ||
        result == CUDA_ERROR_ILLEGAL_INSTRUCTION || result == CUDA_ERROR_LAUNCH_FAILED;
    if (kernel_crashed) throw InternalError("a generated kernel crashed: " + describe(result));
    fail("CUDA: " + describe(result));
  }

  void finish(CUresult queued) const {
    check(queued);
    check(TDSLC_DRIVER(cuStreamSynchronize)(stream_));
  }

  [[noreturn]] static void no_gpu(const std::string& reason) {
    fail(fmt::format(
        "no GPU was found for --target cuda: {}\n--target cuda-sim runs the GPU's code on the CPU, slowly",
        reason));
  }

  void* driver_;
  int compute_capability_ = 0;
  CUstream stream_ = nullptr;
  CUevent lap_start_ = nullptr, lap_end_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> open_gpu() { return std::make_unique<Gpu>(); }

}  // namespace tdslc::driver
