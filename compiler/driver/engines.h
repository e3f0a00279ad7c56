// Runs an export on any target.
#pragma once

#include "compiler/driver/comparison.h"
#include "compiler/driver/options.h"
#include "compiler/pipeline.h"

namespace tdslc::driver {

CompileOptions compile_options(const Options& options);

// What an engine other than Ref runs the code of.
Target target_of(Engine engine);

// Does all compiling at once, so that the runner throws only for faults in its data.
Runner runner_for(const tensor::Function& function, Engine engine, const Options& options);

}  // namespace tdslc::driver
