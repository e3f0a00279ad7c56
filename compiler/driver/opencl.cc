// An OpenCL device, through harness/opencl.cc, so that tdslc is built and runs without OpenCL.
#include "compiler/driver/harness/opencl.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "compiler/driver/device.h"
#include "compiler/driver/failure.h"
#include "compiler/driver/toolchain.h"

namespace tdslc::driver {
namespace {

void check(const tdsl::Status& status) {
  if (!status.ok()) fail(status.message());
}

class OpenCl : public Device {
 public:
  OpenCl() {
    const Files sources = {{"opencl.h", harness_file("opencl.h")}, {"opencl.cc", harness_file("opencl.cc")}};
    const SharedObject object(*this, sources, "opencl.cc", SharedObject::Prelude::None);
    const char* wanted = std::getenv("TDSL_OPENCL_DEVICE");
    tdsl::Status status;
    object.function<harness::OpenFunction>("tdslc_open")(wanted ? wanted : "", device_, status);
    check(status);
  }

  Target target() const final { return Target::OpenCl; }
  void* queue() const override { return device_.queue; }

  Memory allocate(size_t bytes) override {
    void* buffer = nullptr;
    check(device_.allocate(std::max<size_t>(bytes, 1), &buffer));
    return {buffer, device_.release};
  }

  void fill(void* memory, std::byte value, size_t bytes) override {
    if (bytes > 0) check(device_.fill(memory, static_cast<unsigned char>(value), bytes));
  }

  void upload(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) check(device_.upload(to, from, bytes));
  }

  void download(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) check(device_.download(to, from, bytes));
  }

  double lap() override {
    check(device_.finish());
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now - std::exchange(lap_start_, now)).count();
  }

 private:
  harness::OpenClDevice device_{};
  std::chrono::steady_clock::time_point lap_start_;
};

}  // namespace

std::unique_ptr<Device> open_opencl() { return std::make_unique<OpenCl>(); }

}  // namespace tdslc::driver
