// The exports that a command line names, checked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/check/check.h"
#include "compiler/driver/options.h"
#include "compiler/tensor/function.h"

namespace tdslc::driver {

// All of the file's, or the one of --entry. Prints warnings, and refuses sizes that none of them has.
std::vector<tensor::Function> load_exports(const Options& options);
// The same, with the files that were read.
check::Checked load_file(const Options& options);
// As if the file held `text`.
check::Checked load_text(const Options& options, std::string text);
// For a text that imports only the standard library. It gives the primals too, and prints nothing.
check::Checked check_alone(const std::string& path, std::string text);
// What the export of that name differentiates, if it is a `vjp` or a `grad`.
std::optional<tensor::Function> load_primal(const Options& options, const std::string& name);
// Refuses a file without exports.
std::vector<tensor::Function> load_some_exports(const Options& options);
// Refuses a file with several, unless --entry chooses.
tensor::Function load_one_export(const Options& options);

}  // namespace tdslc::driver
