// Random arguments for `test` and `bench`.
#pragma once

#include <functional>

#include "compiler/driver/elements.h"
#include "compiler/driver/survey.h"

namespace tdslc::driver {

// Draws the arguments that `arguments` lacks, and hands all to `use`. Floats are close to normal, and values
// that become subscripts are in range. Where a program computes its subscripts so that `use` still throws a
// UserError, they are drawn again from ever smaller ranges.
void with_random_inputs(const tensor::Function& function, const SizeValues& sizes, Arrays arguments,
                        uint64_t seed, const std::function<void(const Arrays&)>& use);

// The same floats, each moved by the relative amount `step`, up or down at random.
Arrays perturbed(Arrays arguments, double step, uint64_t seed);

}  // namespace tdslc::driver
