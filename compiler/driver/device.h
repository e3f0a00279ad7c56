// The memory, queue and clock of the machine that generated code runs on.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "compiler/base/target.h"

namespace tdslc::driver {

using Memory = std::shared_ptr<void>;  // an address, or an OpenCL buffer
using Work = std::function<void()>;

// Copies and fills are complete when they return, and follow the work queued before them.
class Device {
 public:
  virtual ~Device() = default;

  virtual Target target() const = 0;
  virtual int compute_capability() const { return 0; }  // 90 for an H100
  virtual void* queue() const { return nullptr; }       // a CUDA stream or an OpenCL queue

  virtual Memory allocate(size_t bytes) = 0;
  virtual void fill(void* memory, std::byte value, size_t bytes) = 0;
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;

  // Waits for the work that is queued, and gives the seconds from the previous lap's end to that work's.
  virtual double lap() = 0;
  // The same work, in a form that costs less to start, where the device has one.
  virtual Work recorded(const Work& work) { return work; }
};

// Made on first use. Without a GPU, asking for one is a UserError.
Device& device_for(Target target);
std::unique_ptr<Device> open_gpu();
std::unique_ptr<Device> open_opencl();

struct Timing {
  double seconds = 0;  // of one call: the median over several batches of calls made back to back
  bool is_recorded = false;
};
// `call(n)` queues the work n times.
Timing time_calls(Device& device, const std::function<void(int64_t times)>& call);

}  // namespace tdslc::driver
