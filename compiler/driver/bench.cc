// tdslc bench
#include <fmt/format.h>

#include "compiler/driver/arguments.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/exports.h"
#include "compiler/driver/native.h"
#include "compiler/driver/random_inputs.h"
#include "compiler/driver/sizes.h"
#include "compiler/driver/toolchain.h"
#include "compiler/emit/explain.h"

namespace tdslc::driver {
namespace {

// Far more than any cache holds.
constexpr size_t kCopyBytes = size_t{1} << 30;

// Rates a second, measured now.
struct Ceilings {
  double copy = 0, f32 = 0, bf16 = 0;
};

Ceilings measure_ceilings(Device& device) {
  const std::string source = fmt::format("ceilings{}", source_suffix(device.target()));
  const SharedObject object(device, {{source, harness_file(source)}}, source, SharedObject::Prelude::None);
  const Memory memory = device.allocate(kCopyBytes);
  device.fill(memory.get(), std::byte{1}, kCopyBytes);
  const auto rate = [&](const char* name) {
    const auto probe = object.function<double(void*, void*, size_t)>(name);
    double work = 0;
    const Timing timing = time_calls(device, [&](int64_t times) {
      while (times-- > 0) work = probe(device.queue(), memory.get(), kCopyBytes);
    });
    return work / timing.seconds;
  };
  return {rate("tdslc_copy"), rate("tdslc_multiply_f32"),
          device.compute_capability() >= 80 ? rate("tdslc_multiply_bf16") : 0};
}

std::string as_json_fields(const Ceilings& ceilings) {
  return fmt::format(R"(, "copy_rate": {:.6g}, "f32_rate": {:.6g}, "bf16_rate": {:.6g})", ceilings.copy,
                     ceilings.f32, ceilings.bf16);
}

std::string format_flops(double rate) {
  return rate >= 1e12 ? fmt::format("{:.1f} TFLOP/s", rate / 1e12)
                      : fmt::format("{:.1f} GFLOP/s", rate / 1e9);
}

void print_rates(Device& device, double bytes, double operations) {
  const Ceilings ceilings = measure_ceilings(device);
  fmt::print("  memory      {:>14}  {:3.0f}% of a large copy's {:.1f} GB/s\n",
             fmt::format("{:.1f} GB/s", bytes / 1e9), 100 * bytes / ceilings.copy, ceilings.copy / 1e9);
  fmt::print("  arithmetic  {:>14}  {:3.0f}% of f32 multiply-add's {}", format_flops(operations),
             100 * operations / ceilings.f32, format_flops(ceilings.f32));
  if (ceilings.bf16 > 0) {
    fmt::print(", {:.0f}% of bf16 mma.sync's {}", 100 * operations / ceilings.bf16,
               format_flops(ceilings.bf16));
  }
  fmt::print("\n");
}

}  // namespace

int bench_command(const Options& options) {
  const tensor::Function function = load_one_export(options);
  Arrays given = given_arguments(function, options);
  const SizeValues sizes = all_sizes(function, given, options);

  const loops::Program program = lowered(function, target_of(options.target), compile_options(options));
  const NativeProgram native(function, program);
  Timing timing;
  size_t scratch_bytes = 0;
  with_random_inputs(function, sizes, std::move(given), options.seed, [&](const Arrays& arguments) {
    NativeCall call(native, arguments);
    scratch_bytes = call.scratch_bytes();
    call.run();
    call.finish();
    timing = time_calls(native.device(), [&](int64_t times) { call.run(times); });
    call.finish();
  });

  const emit::Summary summary = emit::summary(loops::order_at(program, sizes));
  const int64_t bytes = value_at(summary.bytes, sizes), operations = value_at(summary.operations, sizes);
  const double microseconds = timing.seconds * 1e6;
  if (options.json) {
    fmt::print(
        "{{\"microseconds\": {:.6g}, \"kernels\": {}, \"bytes\": {}, \"operations\": {}, \"graph\": {}, "
        "\"scratch_bytes\": {}{}}}\n",
        microseconds, summary.kernels, bytes, operations, timing.is_recorded, scratch_bytes,
        options.ceilings ? as_json_fields(measure_ceilings(native.device())) : "");
    return 0;
  }
  fmt::print("{} {} on {}: {:.{}f} us a call{}, {} kernel{}\n", function.name, format_sizes(sizes),
             name_of(options.target), microseconds, microseconds < 10 ? 3 : 1,
             timing.is_recorded ? " in a CUDA graph" : "", summary.kernels, summary.kernels == 1 ? "" : "s");
  std::fflush(stdout);
  print_rates(native.device(), static_cast<double>(bytes) / timing.seconds,
              static_cast<double>(operations) / timing.seconds);
  return 0;
}

}  // namespace tdslc::driver
