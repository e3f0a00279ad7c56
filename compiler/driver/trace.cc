#include "compiler/driver/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "compiler/base/error.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/native.h"
#include "compiler/driver/trace_probes.h"
#include "compiler/interpret/interpret.h"
#include "compiler/interpret/sizes.h"

namespace tdslc::driver {
namespace {

// The fields of a Probe.
struct Sighting {
  Number lowest = INFINITY, highest = -INFINITY;
  int64_t nans = 0, first_nan = 0, rounds = 0;
};

// `local` has a type and a shape, but need have no elements.
std::string describe_values(const Array& local, const Sighting& seen) {
  const int64_t cells = std::reduce(local.shape.begin(), local.shape.end(), int64_t{1}, std::multiplies());
  if (cells == 0) return "empty";
  if (local.shape.empty()) return format_number(local.type, seen.lowest);
  const Type part = part_of(local.type);
  std::string text = seen.nans == cells
                         ? "no numbers"
                         : fmt::format("{}{} to {}", is_complex(local.type) ? "magnitudes " : "",
                                       format_number(part, seen.lowest), format_number(part, seen.highest));
  if (seen.nans > 0)
    text += fmt::format("; {} NaN, the first at {}", seen.nans, format_position(local, seen.first_nan));
  return text;
}

std::string line_of(const std::string& name, const tensor::Origin& origin, const Array& local,
                    const Sighting& seen) {
  return fmt::format("line {:<4} {:<12} {:<20} {}{}\n", origin.location.line, name, format_type(local),
                     describe_values(local, seen),
                     seen.rounds > 1 ? fmt::format(" (round {})", seen.rounds) : "");
}

Sighting sighting_of(const Array& array, int64_t rounds) {
  Sighting seen = {.rounds = rounds};
  for (int64_t at = 0; at < element_count(array); ++at) {
    const Number cell = element(array, at);
    const long double value = is_complex(array.type) ? std::abs(cell) : cell.real();
    if (std::isnan(cell.real()) || std::isnan(cell.imag())) {
      if (seen.nans++ == 0) seen.first_nan = at;
    } else {
      seen.lowest = std::min(seen.lowest.real(), value);
      seen.highest = std::max(seen.highest.real(), value);
    }
  }
  if (array.shape.empty()) seen.lowest = element(array, 0);
  return seen;
}

// What led to a fault is what one wants to see.
void print_after(const std::function<void()>& run, const std::function<void()>& print) {
  try {
    run();
  } catch (const UserError&) {
    print();
    throw;
  }
  print();
}

void print_locals_of_reference(const tensor::Function& function, const Arrays& arguments) {
  std::vector<std::pair<Sighting, std::string>> lines;
  std::map<const tensor::Tensor*, size_t> places;
  const interpret::Trace trace = [&](const tensor::Tensor& local, const tensor::Origin& origin,
                                     const Array& array) {
    const auto [place, is_new] = places.emplace(&local, lines.size());
    auto& [seen, line] = is_new ? lines.emplace_back() : lines[place->second];
    if (seen.nans > 0) return;
    seen = sighting_of(array, seen.rounds + 1);
    line = line_of(local.name, origin, array, seen);
  };
  print_after([&] { interpret::run(function, arguments, &trace); },
              [&] {
                for (const auto& [seen, line] : lines) fmt::print("{}", line);
              });
}

void print_locals_of_target(tensor::Function function, const Arrays& arguments, const Options& options) {
  const interpret::Sizes sizes = interpret::bind_sizes(function, arguments);
  const std::vector<Probe> probes = add_probes(function);
  // Each probe is a reduction, which at fixed sizes takes one variant and not five.
  CompileOptions compile = {.fixed_sizes = options.fixed_sizes, .deterministic = options.deterministic};
  for (const auto& [size, value] : sizes) compile.fixed_sizes.emplace(size.name(), value);
  const NativeProgram program(function, lowered(function, target_of(options.target), compile));
  NativeCall call(program, arguments);
  const auto print = [&] {
    const Arrays results = call.outputs_despite_faults();
    for (const Probe& probe : probes) {
      const auto field = [&](Probe::Field which) { return element(results.at(probe.results[which]), 0); };
      const auto count = [&](Probe::Field which) { return static_cast<int64_t>(field(which).real()); };
      const Sighting seen = {field(Probe::Lowest), field(Probe::Highest), count(Probe::Nans),
                             count(Probe::FirstNan), count(Probe::Rounds)};
      const tensor::Tensor& local = function.tensors[probe.local];
      if (seen.rounds > 0)
        fmt::print("{}",
                   line_of(local.name, probe.origin, {local.type, interpret::shape_of(local, sizes)}, seen));
    }
  };
  print_after(
      [&] {
        call.run();
        call.finish();
      },
      print);
}

void print_kernels(const tensor::Function& function, const Arrays& arguments, const Options& options) {
  const NativeProgram program(function,
                              lowered(function, target_of(options.target), compile_options(options)),
                              /*is_traced=*/true);
  struct Kernel {
    std::string name;
    double seconds = 0;
    int64_t runs = 0;
  };
  std::vector<Kernel> kernels;
  // The first call loads the code and starts threads.
  NativeCall(program, arguments).run_traced([&](const char*) { program.device().lap(); });
  NativeCall call(program, arguments);
  program.device().lap();
  call.run_traced([&](const char* name) {
    const double seconds = program.device().lap();
    auto kernel = std::ranges::find(kernels, name, &Kernel::name);
    if (kernel == kernels.end()) kernel = kernels.insert(kernel, {name});
    kernel->seconds += seconds;
    ++kernel->runs;
  });
  call.finish();
  for (const Kernel& kernel : kernels) {
    fmt::print("kernel {:<36} {:10.1f} us{}\n", kernel.name, kernel.seconds * 1e6,
               kernel.runs > 1 ? fmt::format(" in {} runs", kernel.runs) : "");
  }
}

}  // namespace

void print_trace(const tensor::Function& function, const Arrays& arguments, const Options& options) {
  if (options.target == Engine::Ref || options.target == Engine::CudaSim)
    return print_locals_of_reference(function, arguments);
  print_locals_of_target(function, arguments, options);
  print_kernels(function, arguments, options);
}

}  // namespace tdslc::driver
