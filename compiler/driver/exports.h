// The exports that a command line names, checked.
#pragma once

#include <vector>

#include "compiler/driver/options.h"
#include "compiler/tensor/function.h"

namespace tdslc::driver {

// All of the file's, or the one of --entry. Prints warnings, and refuses sizes that none of them has.
std::vector<tensor::Function> load_exports(const Options& options);
// Refuses a file without exports.
std::vector<tensor::Function> load_some_exports(const Options& options);
// Refuses a file with several, unless --entry chooses.
tensor::Function load_one_export(const Options& options);

}  // namespace tdslc::driver
