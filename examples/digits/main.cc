// Trains a small network on handwritten digits. The argument is the folder that export.py wrote.
#include <cstdio>
#include <exception>
#include <string>

#include "digits.tdsl.h"
#ifdef DIGITS_ON_GPU
#include "runtime/tensor_cuda.h"
#else
#include "runtime/tensor.h"
#endif

namespace {

#ifdef DIGITS_ON_GPU
const auto& kMemory = tdsl::kDevice;

// Labels are subscripts, and a GPU records one that is out of range for the host to read later.
struct Machine {
  tdsl::DeviceFault fault;
  tdsl::Cuda target{nullptr, {}, fault.get()};
  tdsl::Status faults() { return fault.read(target.stream); }
};
#else
const auto& kMemory = tdsl::kHost;

struct Machine {
  tdsl::Cpu target;
  tdsl::Status faults() const { return {}; }
};
#endif

constexpr int64_t kHidden = 128, kClasses = 10, kSteps = 2000, kStepsBetweenReports = 200;
constexpr float kRate = 0.2F;

struct Examples {
  tdsl::Tensor<float, 2> images;
  tdsl::Tensor<int32_t, 1> labels;

  explicit Examples(const std::string& prefix)
      : images(tdsl::Tensor<float, 2>::load(prefix + "_images.npy").to(kMemory)),
        labels(tdsl::Tensor<int32_t, 1>::load(prefix + "_labels.npy").to(kMemory)) {}
};

struct Layer {
  tdsl::Tensor<float, 2> weight;
  tdsl::Tensor<float, 1> bias;

  Layer(const Machine& machine, int64_t seed, int64_t outputs, int64_t inputs)
      : weight({outputs, inputs}, kMemory), bias({outputs}, kMemory) {
    tdsl::check(digits::initialize(machine.target, seed, outputs, inputs, weight));
  }
};

void train(const std::string& folder) {
  Machine machine;
  const Examples training(folder + "/train");
  const Examples held_out(folder + "/test");
  Layer first(machine, 1, kHidden, training.images.extent(1));
  Layer second(machine, 2, kClasses, kHidden);
  tdsl::Tensor<float, 0> loss({}, kMemory);
  tdsl::Tensor<float, 0> accuracy({}, kMemory);
  for (int64_t step = 1; step <= kSteps; ++step) {
    tdsl::check(digits::train(machine.target, first.weight, first.bias, second.weight, second.bias,
                              training.images, training.labels, step, kRate, loss));
    if (step != 1 && step % kStepsBetweenReports != 0) continue;
    tdsl::check(digits::accuracy(machine.target, first.weight, first.bias, second.weight, second.bias,
                                 held_out.images, held_out.labels, accuracy));
    tdsl::check(machine.faults());
    std::printf("step %4d  loss %.4f  held-out accuracy %.1f%%\n", static_cast<int>(step),
                loss.to(tdsl::kHost)(), 100 * accuracy.to(tdsl::kHost)());
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train(argc > 1 ? argv[1] : "examples/digits");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "digits: %s\n", error.what());
    return 1;
  }
}
