// From NAME=VALUE on the command line to an export's arguments.
#pragma once

#include "compiler/driver/elements.h"
#include "compiler/driver/options.h"
#include "compiler/tensor/function.h"

namespace tdslc::driver {

// The arguments that are given, fixed or have a default, each of its parameter's type and rank.
Arrays given_arguments(const tensor::Function& function, const Options& options);

// Refuses a call that lacks an argument.
void require_all(const tensor::Function& function, const Arrays& arguments);

}  // namespace tdslc::driver
