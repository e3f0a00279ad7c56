// Makes a program summarize its own locals, so that a target can trace inputs of any size.
#pragma once

#include <string>
#include <vector>

#include "compiler/tensor/function.h"

namespace tdslc::driver {

// What one statement left in one local: in a loop's last round, or in the first that made a NaN.
struct Probe {
  enum Field : uint8_t {
    Lowest,  // of the numbers, or of complex values' magnitudes. A local of rank 0 is here as it is
    Highest,
    Nans,
    FirstNan,  // its place in row-major order
    Rounds,    // up to the one that is described; 0 if the statement never ran
    kFields,
  };
  tensor::TensorId local = 0;
  tensor::Origin origin;
  std::string results[kFields];  // the names of the results, of rank 0, that hold the fields
};

// Replaces the function's results by those of a probe for each named local, in the order of the source.
std::vector<Probe> add_probes(tensor::Function& function);

}  // namespace tdslc::driver
