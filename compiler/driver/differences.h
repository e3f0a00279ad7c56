// Checks a derived gradient against finite differences of the function that it comes from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/driver/elements.h"
#include "compiler/tensor/function.h"

namespace tdslc::driver {

// Why differences cannot stand for the function's gradient, if they cannot.
std::optional<std::string> obstacle_to_differences(const tensor::Function& primal);

// Runs both functions on the reference with every float as an `f64`, and describes the first gradient whose
// slope along a random direction is not that of the primal. The arguments are the gradient's.
std::optional<std::string> difference_from_slopes(const tensor::Function& gradient,
                                                  const tensor::Function& primal, const Arrays& arguments,
                                                  uint64_t seed);

}  // namespace tdslc::driver
