#include "compiler/driver/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/base/error.h"
#include "compiler/driver/engines.h"
#include "compiler/driver/native.h"
#include "compiler/interpret/interpret.h"

namespace tdslc::driver {
namespace {

struct Values {
  std::string text;
  bool has_nan = false;
};

Values describe_values(const Array& array) {
  const Type part = part_of(array.type);
  long double lowest = INFINITY, highest = -INFINITY;
  int64_t first_nan = -1, nans = 0;
  for (int64_t at = 0; at < element_count(array); ++at) {
    const Number cell = element(array, at);
    const long double value = is_complex(array.type) ? std::abs(cell) : cell.real();
    if (std::isnan(cell.real()) || std::isnan(cell.imag())) {
      if (nans++ == 0) first_nan = at;
    } else {
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  if (element_count(array) == 0) return {"empty"};
  if (array.shape.empty()) return {format_elements(array), nans > 0};
  std::string text = nans == element_count(array)
                         ? "no numbers"
                         : fmt::format("{}{} to {}", is_complex(array.type) ? "magnitudes " : "",
                                       format_number(part, lowest), format_number(part, highest));
  if (nans > 0) text += fmt::format("; {} NaN, the first at {}", nans, format_position(array, first_nan));
  return {text, nans > 0};
}

// What one statement left in one local: in a loop's last round, or in the first that made a NaN.
struct Sighting {
  std::string line;
  int64_t rounds = 0;
  bool has_nan = false;
};

void print_locals(const tensor::Function& function, const Arrays& arguments) {
  std::vector<Sighting> sightings;
  std::map<const tensor::Tensor*, size_t> places;
  const interpret::Trace trace = [&](const tensor::Tensor& local, const tensor::Origin& origin,
                                     const Array& array) {
    const auto [place, is_new] = places.emplace(&local, sightings.size());
    Sighting& sighting = is_new ? sightings.emplace_back() : sightings[place->second];
    if (sighting.has_nan) return;
    const Values values = describe_values(array);
    sighting.line = fmt::format("line {:<4} {:<12} {:<20} {}", origin.location.line, local.name,
                                format_type(array), values.text);
    if (++sighting.rounds > 1) sighting.line += fmt::format(" (round {})", sighting.rounds);
    sighting.has_nan = values.has_nan;
  };
  const auto print = [&] {
    for (const Sighting& sighting : sightings) fmt::print("{}\n", sighting.line);
  };
  try {
    interpret::run(function, arguments, &trace);
  } catch (const UserError&) {
    print();  // what led to the fault is what one wants to see
    throw;
  }
  print();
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
  print_locals(function, arguments);
  if (options.target != Engine::Ref && options.target != Engine::CudaSim)
    print_kernels(function, arguments, options);
}

}  // namespace tdslc::driver
