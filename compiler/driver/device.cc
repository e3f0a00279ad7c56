#include "compiler/driver/device.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

namespace tdslc::driver {
namespace {

constexpr double kBatchSeconds = 0.02;
constexpr double kPatienceSeconds = 5;
constexpr size_t kBatches = 5;
// A GPU call that is shorter than this may be waiting for its launch.
constexpr double kShortCallSeconds = 30e-6;
constexpr int64_t kRecordedCalls = 100;

class Host : public Device {
 public:
  Target target() const override { return Target::Cpu; }

  Memory allocate(size_t bytes) override {
    void* memory = nullptr;
    if (posix_memalign(&memory, 64, std::max<size_t>(bytes, 1)) != 0) throw std::bad_alloc();
    return {memory, std::free};
  }

  void fill(void* memory, std::byte value, size_t bytes) override {
    std::memset(memory, static_cast<int>(value), bytes);
  }

  void upload(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void download(void* to, const void* from, size_t bytes) override { upload(to, from, bytes); }

  double lap() override {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now - std::exchange(lap_start_, now)).count();
  }

 private:
  std::chrono::steady_clock::time_point lap_start_;
};

double seconds_a_call(Device& device, const std::function<void(int64_t times)>& call) {
  const auto batch = [&](int64_t times) {
    device.lap();
    call(times);
    return device.lap();
  };
  // The first call loads code and touches pages. The search for a batch's length warms up the rest.
  const double first = batch(1);
  if (first > kPatienceSeconds) return first;
  int64_t times = 1;
  double seconds = batch(times);
  while (seconds < kBatchSeconds / 4 && times < int64_t{1} << 30) seconds = batch(times *= 2);
  times = std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(times) * kBatchSeconds / seconds));

  std::vector<double> batches;
  for (double spent = 0; batches.size() < kBatches && spent < kPatienceSeconds; spent += batches.back()) {
    batches.push_back(batch(times));
  }
  std::ranges::sort(batches);
  return batches[batches.size() / 2] / static_cast<double>(times);
}

}  // namespace

Device& device_for(Target target) {
  static Host host;
  if (target == Target::Cpu) return host;
  // Never destroyed, as the driver may shut down first.
  if (target == Target::OpenCl) {
    static Device* opencl = open_opencl().release();
    return *opencl;
  }
  static Device* gpu = open_gpu().release();
  return *gpu;
}

Timing time_calls(Device& device, const std::function<void(int64_t times)>& call) {
  const double seconds = seconds_a_call(device, call);
  if (device.target() != Target::Cuda || seconds > kShortCallSeconds) return {seconds, false};
  const Work replay = device.recorded([&] { call(kRecordedCalls); });
  const auto replay_often = [&](int64_t times) {
    while (times-- > 0) replay();
  };
  return {seconds_a_call(device, replay_often) / kRecordedCalls, true};
}

}  // namespace tdslc::driver
