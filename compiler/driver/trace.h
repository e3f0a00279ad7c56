// tdslc run --trace
#pragma once

#include "compiler/driver/elements.h"
#include "compiler/driver/options.h"
#include "compiler/tensor/function.h"

namespace tdslc::driver {

// Prints each local's shape, range of values and first NaN; then the time of each kernel on the target.
void print_trace(const tensor::Function& function, const Arrays& arguments, const Options& options);

}  // namespace tdslc::driver
